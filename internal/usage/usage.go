// Package usage says who refers to an object or a key, and who uses a volume.
package usage

import (
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/inventory"
)

// Checker applies ifInUse.
type Checker struct {
	reader *inventory.Reader
	// goes reports whether the same run deletes an object.
	goes func(types.UID) bool
}

// New returns a checker that reads through reader. Without goes, no object is taken to be deleted.
func New(reader *inventory.Reader, goes func(types.UID) bool) *Checker {
	if goes == nil {
		goes = func(types.UID) bool { return false }
	}
	return &Checker{reader: reader, goes: goes}
}
