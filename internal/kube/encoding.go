package kube

import (
	"bytes"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	acceptJSON = runtime.ContentTypeJSON
	// protobufMagic starts a reply in protobuf. A runtime.Unknown follows, which has the object.
	protobufMagic = "k8s\x00"
)

// accept is the Accept header for objects, or with the suffix "List" for lists. Protobuf costs both sides a fraction
// of what JSON does, but only metadata and Secrets have a Go type here. Whole objects in JSON come last, as they are
// all that some aggregated APIs serve.
func (d Detail) accept(r Resource, suffix string) string {
	as := ";as=PartialObjectMetadata" + suffix + ";g=meta.k8s.io;v=v1,"
	switch typed := !d.Body && !d.Fields && d.Predicate == nil; {
	case d.Full && typed && r.Is(Secrets):
		return runtime.ContentTypeProtobuf + "," + acceptJSON
	case d.Full:
		return acceptJSON
	case typed:
		return runtime.ContentTypeProtobuf + as + acceptJSON + as + acceptJSON
	default:
		return acceptJSON + as + acceptJSON
	}
}

// inJSON asks for the same, for a caller that reads the reply itself.
func (d Detail) inJSON() Detail { return d.With(Detail{Body: true}) }

// errUndecodable stands in for a decoder's own error, which can quote what it read.
var errUndecodable = errors.New("the API server's reply could not be decoded")

func unmarshal[T any](body []byte) (*T, error) {
	into := new(T)
	if kjson.Unmarshal(body, into) != nil {
		return nil, errUndecodable
	}
	return into, nil
}

// unmarshalTyped takes either encoding, as the server chooses among those that are accepted.
func unmarshalTyped[T any, P interface {
	*T
	Unmarshal([]byte) error
}](body []byte) (*T, error) {
	envelope, ok := bytes.CutPrefix(body, []byte(protobufMagic))
	if !ok {
		return unmarshal[T](body)
	}
	var unknown runtime.Unknown
	into := new(T)
	if unknown.Unmarshal(envelope) != nil || len(unknown.Raw) == 0 || P(into).Unmarshal(unknown.Raw) != nil {
		return nil, errUndecodable
	}
	return into, nil
}
