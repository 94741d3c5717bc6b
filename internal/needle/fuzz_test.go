package needle

import (
	"strings"
	"testing"
)

// FuzzFind checks that no text around a value hides it, and that redacting never leaves it.
func FuzzFind(f *testing.F) {
	const value = "hunter2-and-then-some"
	f.Add("a: |\n  ", "\n  b")
	f.Add(b64(gzipped("x")), `\u00`)
	f.Add("hunter2-and-", "then-some%")
	f.Fuzz(func(t *testing.T, before, after string) {
		needle := Of([]byte(value))
		for _, text := range []string{before + value + after, b64(before + value + after), b64(gzipped(before + value + after))} {
			if u := (&Unpacker{Room: MaxBytes}); needle.Find([]byte(text), u) == Absent && !u.CutShort {
				t.Errorf("it is not found in %q", text)
			}
			if strings.Contains(needle.Redact(text), value) {
				t.Errorf("it is left in %q", text)
			}
		}
	})
}
