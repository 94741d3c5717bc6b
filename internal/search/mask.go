package search

import (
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
)

const (
	// A value that is shorter turns up in any text by chance. A longer line is a file, such as a packed Helm release.
	shortestMasked = 4
	longestMasked  = 8 << 10
	hidden         = "***"
)

// Mask hides the values of some Secrets in text from the cluster. The zero value hides only what looks like a credential.
type Mask struct{ forms [][]string }

// credential matches a password in a URL, a header or an assignment. Its last group is the value.
var credential = regexp.MustCompile(`(?i)(://[^/\s:@]*:)([^/\s]+)@|(\b(?:bearer|basic) )([\w.~+/=-]{16,})|` +
	`((?:pass(?:word|wd)?|pwd|token|secret|api_?key|access_?key)(?:=|": ?"))([^\s&"]+)`)

// MaskOf reads the Secrets of a namespace.
func MaskOf(ctx context.Context, client *kube.Client, namespace string) (Mask, error) {
	var forms []string
	decoded := true
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Fields: "type!=helm.sh/release.v1"}
	err := client.ListRaw(ctx, query, func(raw []byte) bool {
		var secret corev1.Secret
		decoded = json.Unmarshal(raw, &secret) == nil // Its error could quote a value.
		for _, value := range secret.Data {
			if string(value) != namespace { // A ServiceAccount's token has that.
				forms = append(forms, maskedForms(string(value))...)
			}
		}
		return decoded
	})
	if !decoded {
		err = errors.New("a Secret could not be decoded")
	}
	return Mask{[][]string{forms}}, err
}

// maskedForms are the ways in which an error message may have a value, or a line of it.
func maskedForms(value string) (forms []string) {
	for _, part := range slices.Compact(append([]string{value}, strings.Split(value, "\n")...)) {
		if trimmed := strings.TrimSpace(part); len(trimmed) >= shortestMasked && len(part) <= longestMasked {
			quoted := strconv.Quote(trimmed)
			forms = append(forms, trimmed, quoted[1:len(quoted)-1], url.QueryEscape(trimmed), base64.RawStdEncoding.EncodeToString([]byte(part)))
		}
	}
	return slices.Compact(forms)
}

// With returns a mask that hides what either does.
func (m Mask) With(other Mask) Mask { return Mask{slices.Concat(m.forms, other.forms)} }

// Apply hides each value whole, even where values overlap.
func (m Mask) Apply(text string) string {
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
	for i := range len(text) {
		if !covered[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			out.WriteString(hidden)
		}
	}
	return out.String()
}
