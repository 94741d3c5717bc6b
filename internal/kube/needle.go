package kube

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
)

const (
	// minNeedle keeps out values so short that any binary data has them by chance.
	minNeedle = 4
	// MaxNeedle is as much as a Secret holds.
	MaxNeedle = 1 << 20
	// maxLayers reaches a registry password in a Helm release: base64, gzip, the Secret's base64, and that of auth.
	maxLayers = 4
	// MaxUnpacked bounds what is decoded and decompressed for one object.
	MaxUnpacked = 64 << 20
)

// Needle is a value to look for. It cannot be read back or printed.
type Needle struct {
	// forms has the value first, then as JSON and URLs escape it. It is a function so that no verb of fmt shows it.
	forms func() [][]byte
}

// NewNeedle takes a value without the line break that echo or an editor adds.
func NewNeedle(value []byte) (Needle, error) {
	value = bytes.TrimRight(value, "\r\n")
	if len(value) < minNeedle || len(value) > MaxNeedle {
		return Needle{}, fmt.Errorf("the value must have from %d bytes to %d MiB", minNeedle, MaxNeedle>>20)
	}
	text := string(value)
	forms := []string{text, url.QueryEscape(text), url.PathEscape(text), url.UserPassword("", text).String()[1:]}
	for _, html := range []bool{false, true} {
		// A quoted YAML string in a release's JSON is escaped twice.
		forms = append(forms, escapeJSON(text, html), escapeJSON(escapeJSON(text, false), html))
	}
	var distinct [][]byte
	for i, form := range forms {
		if slices.Index(forms, form) == i {
			distinct = append(distinct, []byte(form))
		}
	}
	return Needle{func() [][]byte { return distinct }}, nil
}

func escapeJSON(text string, html bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(html)
	_ = encoder.Encode(text) //nolint:errchkjson // Strings always encode.
	return out.String()[1 : out.Len()-len("\"\n")]
}

// Form is the way in which a value stands in a place.
type Form int

// The forms.
const (
	FormAbsent Form = iota
	FormWhole
	FormPart
	FormEncoded
)

// search looks through one object, within a bound on what it unpacks.
type search struct {
	forms [][]byte
	room  int
	// cutShort is set once something was left packed for want of room.
	cutShort bool
}

func (n Needle) search() *search { return &search{forms: n.forms(), room: MaxUnpacked} }

func (s *search) in(data []byte) Form {
	switch {
	case bytes.Equal(bytes.TrimRight(data, "\r\n"), s.forms[0]):
		return FormWhole
	case s.plainlyIn(data):
		return FormPart
	case s.packedIn(data, maxLayers):
		return FormEncoded
	default:
		return FormAbsent
	}
}

func (s *search) plainlyIn(data []byte) bool {
	return slices.ContainsFunc(s.forms, func(form []byte) bool { return bytes.Contains(data, form) })
}

// packedIn decodes rather than compare with the value's own base64, whose first and last characters depend on what
// stands around it, so that a value one letter away would match.
func (s *search) packedIn(data []byte, layers int) bool {
	if layers == 0 {
		return false
	}
	within := func(inner []byte) bool {
		s.room -= len(inner)
		return s.plainlyIn(inner) || s.packedIn(inner, layers-1)
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		if stream, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			inner, _ := io.ReadAll(io.LimitReader(stream, int64(s.room))) // A damaged stream is searched as far as it goes.
			s.cutShort = s.cutShort || len(inner) >= s.room
			return within(inner)
		}
	}
	for run := range bytes.FieldsFuncSeq(data, notBase64) {
		if len(run) < base64.RawStdEncoding.EncodedLen(len(s.forms[0])) {
			continue
		}
		run = bytes.Map(standardAlphabet, run)
		// Letters may run into the encoded text, as the n of an escaped line break does, so it can start anywhere.
		for start := range min(4, len(run)) {
			if s.room <= 0 {
				s.cutShort = true
				return false
			}
			inner, _ := base64.RawStdEncoding.AppendDecode(nil, run[start:]) // A letter too many at the end is no matter.
			if within(inner) {
				return true
			}
		}
	}
	return false
}

func notBase64(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("+/-_\r\n", r)
}

// standardAlphabet joins wrapped lines, and turns the alphabet for URLs into the usual one.
func standardAlphabet(r rune) rune {
	switch r {
	case '-':
		return '+'
	case '_':
		return '/'
	case '\r', '\n':
		return -1
	default:
		return r
	}
}
