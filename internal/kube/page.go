package kube

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// page is one reply to a list. It is decoded as a stream, since apimachinery takes a list only whole, at any size.
type page struct {
	metav1.ListMeta
	// limit is how many objects were asked for.
	limit int
	items [][]byte
	bytes int
	// cut is true when the reply was dropped for its size.
	cut bool
}

// read gives up on a list that a lower limit would make small enough.
func (p *page) read(body io.Reader) error {
	buffered := bufio.NewReader(body)
	if start, _ := buffered.Peek(len(protobufMagic)); string(start) == protobufMagic { // A failure shows again at the next read.
		_, _ = buffered.Discard(len(start))
		return p.readProtobuf(buffered)
	}
	return p.readJSON(json.NewDecoder(buffered))
}

// full reports, before another item, whether the page is to be dropped.
func (p *page) full() bool {
	p.cut = p.bytes > pageBytes && len(p.items) < p.limit
	return p.cut
}

func (p *page) add(item []byte) { p.items, p.bytes = append(p.items, item), p.bytes+len(item) }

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
		p.add(item)
	}
	_, err := decoder.Token()
	return err
}

// These are the tags of protobuf's fields 1 and 2, for values that have a length. A runtime.Unknown has the type in
// the first and the object in the second; a list has its metadata in the first and each item in a second.
const (
	firstField  = 1<<3 | 2
	secondField = 2<<3 | 2
)

func (p *page) readProtobuf(from *bufio.Reader) error {
	head, length, err := readHead(from)
	if err == nil && head[0] == firstField {
		if _, err = from.Discard(length); err == nil {
			head, length, err = readHead(from)
		}
	}
	if err != nil || head[0] != secondField {
		return errors.Join(errUndecodable, err)
	}
	for left := length; left > 0 && !p.full(); left -= len(head) + length {
		if head, length, err = readHead(from); err != nil || length > min(left, maxPageBytes) {
			return errors.Join(errUndecodable, err)
		}
		// After the magic, an item's field reads as a runtime.Unknown, and so like a reply of its own.
		field := append(append(make([]byte, 0, len(protobufMagic)+len(head)+length), protobufMagic...), head...)
		value := field[len(field):cap(field)]
		if _, err := io.ReadFull(from, value); err != nil {
			return err
		}
		if head[0] == secondField {
			p.add(field[:cap(field)])
		} else if head[0] == firstField && p.Unmarshal(value) != nil {
			return errUndecodable
		}
	}
	return nil
}

// readHead reads the tag and the length of a field, and returns their bytes and that length.
func readHead(from *bufio.Reader) (head []byte, length int, err error) {
	tag, err := from.ReadByte()
	if err != nil {
		return nil, 0, err
	}
	size, err := binary.ReadUvarint(from)
	if err != nil || tag&7 != 2 || size > 1<<40 {
		return nil, 0, errUndecodable
	}
	return binary.AppendUvarint([]byte{tag}, size), int(size), nil
}
