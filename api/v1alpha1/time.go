package v1alpha1

import (
	"fmt"
	"regexp"
	"time"
)

// Duration is a length of time in Go's units plus d for 24 hours, such as 90s, 1h30m or 7d.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]{1,9}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h|d))+$`
type Duration string

// MaxDuration is what longer durations are read as, so that no sum of times overflows.
const MaxDuration = 100 * 365 * 24 * time.Hour

var durationTerm = regexp.MustCompile(`^([0-9]{1,9}(?:\.[0-9]{1,9})?)(ns|us|µs|ms|s|m|h|d)`)

// Parse returns the duration. It accepts everything that the schema admits.
func (d Duration) Parse() (time.Duration, error) {
	var total time.Duration
	for rest := string(d); ; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, fmt.Errorf("%q is not a duration such as 90s, 1h30m or 7d", string(d))
		}
		unit, factor := term[2], int64(1)
		if unit == "d" {
			unit, factor = "h", 24
		}
		// The term is well formed, so the only error left is an overflow.
		value, err := time.ParseDuration(term[1] + unit)
		if err != nil || value > MaxDuration/time.Duration(factor) {
			value, factor = MaxDuration, 1
		}
		total = min(total+value*time.Duration(factor), MaxDuration)
		rest = rest[len(term[0]):]
		if rest == "" {
			return total, nil
		}
	}
}

// Timestamp is a time in RFC 3339 form, such as 2026-01-31T12:00:00Z.
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Format=date-time
// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
type Timestamp string

// Parse returns the time.
func (t Timestamp) Parse() (time.Time, error) {
	return time.Parse(time.RFC3339, string(t))
}
