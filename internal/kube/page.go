package kube

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

// page is one reply to a list. It is decoded as a stream, since apimachinery takes a list only whole, at any size.
type page struct {
	metav1.ListMeta
	// limit is how many objects were asked for.
	limit int
	items []Encoded
	bytes int
	// cut is true when the reply was dropped for its size.
	cut bool
}

func (p *page) read(r request, reply *http.Response) (err error) {
	body := &io.LimitedReader{R: reply.Body, N: maxPageBytes}
	if isProtobuf(reply) {
		err = p.readProtobuf(bufio.NewReader(body))
	} else {
		err = p.readJSON(json.NewDecoder(body))
	}
	if err != nil && body.N == 0 {
		return Failf(v1alpha1.ReasonTooLarge, "the reply to %s is not in pages, and is over %d MiB; select fewer objects",
			r, maxPageBytes>>20)
	}
	return err
}

// full reports, before another item, whether to drop the page, which a lower limit would make small enough.
func (p *page) full() bool {
	p.cut = p.bytes > pageBytes && len(p.items) < p.limit
	return p.cut
}

func (p *page) add(item Encoded) { p.items, p.bytes = append(p.items, item), p.bytes+len(item.Bytes) }

func (p *page) readJSON(decoder *json.Decoder) error {
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return errors.Join(errUndecodable, err)
	}
	for decoder.More() {
		field, err := decoder.Token()
		switch {
		case err != nil:
		case field == "metadata":
			err = decoder.Decode(&p.ListMeta)
		case field == "items":
			err = p.readJSONItems(decoder)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil || p.cut {
			return err
		}
	}
	_, err := decoder.Token() // Without its end, the list was broken off.
	return err
}

func (p *page) readJSONItems(decoder *json.Decoder) error {
	if opening, err := decoder.Token(); opening == nil {
		return err
	}
	for decoder.More() {
		if p.full() {
			return nil
		}
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		p.add(Encoded{Bytes: item})
	}
	_, err := decoder.Token()
	return err
}

// The envelope has a prefix, the type as field 1 and the list as field 2. A list has its metadata as field 1, and each
// item as a field 2.
const (
	envelopePrefix = len("k8s\x00")
	headerField    = 1
	contentField   = 2
)

func (p *page) readProtobuf(from *bufio.Reader) error {
	_, _ = from.Discard(envelopePrefix) // A failure shows again at the next read.
	field, length, err := readFieldStart(from)
	if field == headerField {
		_, _ = from.Discard(length)
		field, length, err = readFieldStart(from)
	}
	if field != contentField {
		return errors.Join(errUndecodable, err)
	}
	for left := length; left > 0 && !p.full(); left -= protowire.SizeTag(field) + protowire.SizeBytes(length) {
		field, length, err = readFieldStart(from)
		if err != nil || length > min(left, maxPageBytes) {
			return errors.Join(errUndecodable, err)
		}
		value := make([]byte, length)
		if _, err := io.ReadFull(from, value); err != nil {
			return err
		}
		if field == contentField {
			p.add(Encoded{Bytes: value, Protobuf: true})
		} else if field == headerField && p.Unmarshal(value) != nil {
			return errUndecodable
		}
	}
	return nil
}

// readFieldStart reads the number and the length of a field.
func readFieldStart(from io.ByteReader) (protowire.Number, int, error) {
	tag, tagErr := binary.ReadUvarint(from)
	length, err := binary.ReadUvarint(from)
	field, wireType := protowire.DecodeTag(tag)
	if tagErr != nil || err != nil || wireType != protowire.BytesType || length > 1<<40 {
		return 0, 0, errUndecodable
	}
	return field, int(length), nil
}
