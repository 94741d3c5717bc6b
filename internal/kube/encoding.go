package kube

import (
	"errors"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

const acceptJSON = runtime.ContentTypeJSON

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

// errUndecodable stands in for a decoder's own error, which can quote what it read.
var errUndecodable = errors.New("the API server's reply could not be decoded")

func unmarshal[T any](body []byte) (*T, error) {
	into := new(T)
	if kjson.Unmarshal(body, into) != nil {
		return nil, errUndecodable
	}
	return into, nil
}

// Encoded is one object as the server sent it, a Secret's values included.
type Encoded struct {
	Bytes []byte
	// Protobuf is false for JSON. The server chooses among the encodings that are accepted.
	Protobuf bool
	// envelope is the type that a reply in protobuf gives itself.
	envelope runtime.TypeMeta
}

// Decode gives an object its Go type.
func Decode[T any, P interface {
	*T
	Unmarshal([]byte) error
}](object Encoded) (*T, error) {
	if !object.Protobuf {
		return unmarshal[T](object.Bytes)
	}
	into := new(T)
	if P(into).Unmarshal(object.Bytes) != nil {
		return nil, errUndecodable
	}
	return into, nil
}

func isProtobuf(reply *http.Response) bool {
	return strings.HasPrefix(reply.Header.Get("Content-Type"), runtime.ContentTypeProtobuf)
}

var envelopes = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// unwrap takes an object out of the envelope that it has in protobuf.
func unwrap(body []byte, inProtobuf bool) (Encoded, error) {
	if !inProtobuf {
		return Encoded{Bytes: body}, nil
	}
	var envelope runtime.Unknown
	_, _, err := envelopes.Decode(body, nil, &envelope)
	if err != nil || len(envelope.Raw) == 0 {
		return Encoded{}, errUndecodable
	}
	return Encoded{Bytes: envelope.Raw, Protobuf: true, envelope: envelope.TypeMeta}, nil
}

// kind reads the type of a whole reply.
func (e Encoded) kind() (*runtime.TypeMeta, error) {
	if e.Protobuf {
		return &e.envelope, nil
	}
	return unmarshal[runtime.TypeMeta](e.Bytes)
}
