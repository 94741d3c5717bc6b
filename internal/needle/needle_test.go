package needle

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gzipped(text string) string {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

func TestAValueIsFoundInEveryFormAndItsNeighbourInNone(t *testing.T) {
	const value = `p@ss"w<rd??>1`
	needle, err := New([]byte(value + "\n"))
	if err != nil {
		t.Fatal(err)
	}
	if shown := fmt.Sprintf("%v %+v %#v", needle, needle, needle); strings.Contains(shown, "p@ss") || strings.Contains(shown, "112 64") {
		t.Errorf("a needle prints as %s", shown)
	}
	for _, last := range []string{"1", "2"} {
		v := strings.TrimSuffix(value, "1") + last
		wrapped := b64(strings.Repeat("x", 50) + v)
		for text, want := range map[string]Form{
			v: Whole, v + "\n": Whole, "user=a password=" + v + " db=b": Part,
			"postgres://a:p%40ss%22w%3Crd%3F%3F%3E" + last + "@db": Part, `{"a":"p@ss\"w\u003crd??\u003e` + last + `"}`: Part,
			b64(v): WholeEncoded, `{"auth":"` + b64("a:"+v) + `"}`: Encoded, `\n` + b64("ab:c"+v): Encoded,
			base64.RawURLEncoding.EncodeToString([]byte(v)) + "xyz": Encoded, wrapped[:76] + "\n" + wrapped[76:]: Encoded,
			b64(gzipped(`{"manifest":"data:\n  config: ` + b64(`{"auth":"`+b64("a:"+v)+`"}`) + `\n"}`)): Encoded,
		} {
			if last != "1" {
				want = Absent
			}
			if u := (&Unpacker{Room: MaxBytes}); needle.Find([]byte(text), u) != want || u.CutShort {
				t.Errorf("in %q it is not found as form %d", text, want)
			}
		}
	}
}

func TestUnpackingIsBoundedAndSaysSo(t *testing.T) {
	needle, _ := New([]byte("value"))
	u := &Unpacker{Room: 1 << 16}
	if needle.Find([]byte(b64(gzipped(strings.Repeat(" ", 1<<17)+"value"+strings.Repeat(" ", 1<<17)))), u) != Absent || !u.CutShort {
		t.Error("the search went past its bound, or did not say that it stopped")
	}
}
