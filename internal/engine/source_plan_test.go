package engine

import (
	"testing"

	. "github.com/onsi/gomega"
)

// A manifest in Git holds the digest, so a release that changed it would refuse what was approved.
func TestTheDigestOfAPlanNeverChanges(t *testing.T) {
	lines := []string{digestLine("u2", nil), digestLine("u1", []string{"delete"}), digestLine("u2", nil)}
	NewWithT(t).Expect(digestOf(lines)).To(Equal("sha256:54e8de476fca47732ce360e1cb1f610c1cde74c02891b8b1451dd622d86e13fa"))
}
