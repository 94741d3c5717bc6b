// Package packed puts the entries of a RemovalRecord into one string. They repeat each other, and to the API server a
// string costs next to nothing, where it would decode and copy each field of a list many times.
package packed

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"sync"
)

// maxUnpacked is more than any record holds.
const maxUnpacked = 8 << 20

// writers take a megabyte each.
var writers sync.Pool

// Pack compresses with gzip.
func Pack(content []byte) []byte {
	var packed bytes.Buffer
	w, reused := writers.Get().(*gzip.Writer)
	if !reused {
		w, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid, and a buffer takes every write.
	}
	defer writers.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}

// Unpack returns what Pack was given, or nothing for nothing.
func Unpack(packed []byte) ([]byte, error) {
	if len(packed) == 0 {
		return nil, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(r, maxUnpacked+1))
	if len(content) > maxUnpacked {
		return nil, errors.New("it unpacks to more than a page can hold")
	}
	return content, err
}
