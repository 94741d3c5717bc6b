package search

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

const (
	// A value that is shorter turns up in any text by chance. A longer line is a file, such as a packed Helm release.
	shortestMasked = 4
	longestMasked  = 8 << 10
	// maskBytes bounds what is kept of one namespace's values.
	maskBytes = 16 << 20
	hidden    = "***"
)

// Mask hides the values of some Secrets in text from the cluster. The zero value hides only what looks like a credential.
type Mask struct{ forms [][]string }

// credential matches a password in a URL, a header or an assignment. Its last group is the value.
var credential = regexp.MustCompile(`(?i)(://[^/\s:@]*:)([^/\s]+)@|(\b(?:bearer|basic) )([\w.~+/=-]{16,})|` +
	`((?:pass(?:word|wd)?|pwd|token|secret|api_?key|access_?key)(?:=|": ?"))([^\s&"]+)`)

// setting matches a password in a file of YAML. In a message the same words are mostly prose.
var setting = regexp.MustCompile(`(?i)(?:pass(?:word|wd)?|pwd|token|secret|key) *[:=] *['"]?([^\s'"]+)`)

// MaskOf reads the Secrets of a namespace. Given texts, it keeps only what is in them, and so takes little memory.
func MaskOf(ctx context.Context, client *kube.Client, namespace string, texts ...string) (Mask, error) {
	var (
		forms   []string
		size    int
		failure error
	)
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Fields: "type!=helm.sh/release.v1"}
	err := client.ListRaw(ctx, query, func(raw []byte) bool {
		var secret corev1.Secret
		if json.Unmarshal(raw, &secret) != nil { // Its error could quote a value.
			failure = errors.New("a Secret could not be decoded")
		}
		for key, value := range secret.Data {
			if key == corev1.ServiceAccountNamespaceKey && secret.Type == corev1.SecretTypeServiceAccountToken {
				continue
			}
			for _, form := range maskedForms(string(value)) {
				if len(texts) == 0 || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, form) }) {
					forms, size = append(forms, strings.Clone(form)), size+len(form)+stringHeader
				}
			}
		}
		if size > maskBytes {
			failure = errors.New("the Secrets are too large to search for")
		}
		return failure == nil
	})
	return Mask{[][]string{forms}}, cmp.Or(err, failure)
}

// stringHeader is the memory that a string takes besides its bytes.
const stringHeader = 16

// maskedForms are the ways in which an error message may have a value: each line, and for a short value
// its encodings and the passwords in it.
func maskedForms(value string) (forms []string) {
	trimmed := strings.TrimSpace(value)
	forms = slices.DeleteFunc(strings.Split(trimmed, "\n"), func(line string) bool { return len(line) > longestMasked })
	for i, line := range forms {
		forms[i] = strings.TrimSpace(line)
	}
	if len(trimmed) >= shortestMasked && len(value) <= longestMasked {
		quoted := strconv.Quote(trimmed)
		inJSON, _ := json.Marshal(trimmed) //nolint:errchkjson // A string always has a form in JSON.
		forms = append(forms, quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]), url.QueryEscape(trimmed), url.PathEscape(trimmed),
			base64.RawStdEncoding.EncodeToString([]byte(value)))
		for _, match := range credential.FindAllStringSubmatch(trimmed, -1) {
			forms = append(forms, match[2], match[4], match[6])
		}
		for _, match := range setting.FindAllStringSubmatch(trimmed, -1) {
			forms = append(forms, match[1])
		}
	}
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return len(form) < shortestMasked })
}

// With returns a mask that hides what either does.
func (m Mask) With(other Mask) Mask { return Mask{slices.Concat(m.forms, other.forms)} }

// Reach is the part of a text that a value which starts in its first limit bytes can cover.
func Reach(text string, limit int) string { return text[:min(len(text), limit+4*longestMasked)] }

// Apply gives the first limit bytes of text. It hides each value whole, even where values overlap or the cut goes through one.
func (m Mask) Apply(text string, limit int) string {
	text = Reach(text, limit)
	covered := make([]bool, len(text))
	cover := func(from, to int) {
		for i := from; i < to; i++ {
			covered[i] = true
		}
	}
	for _, forms := range m.forms {
		for _, form := range forms {
			for from := 0; ; from++ {
				at := strings.Index(text[from:], form)
				if at < 0 {
					break
				}
				from += at
				cover(from, from+len(form))
			}
		}
	}
	for _, match := range credential.FindAllStringSubmatchIndex(text, -1) {
		for value := 4; value < len(match); value += 4 {
			cover(match[value], match[value+1])
		}
	}
	var out strings.Builder
	for i := range min(len(text), limit) {
		if !covered[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			out.WriteString(hidden)
		}
	}
	if len(text) > limit {
		out.WriteString("...")
	}
	return words.Clip(out.String(), 2*limit) // The cut may have split a character.
}
