package budget

import (
	"testing"

	. "github.com/onsi/gomega"
)

const mebibyte = 1 << 20

func TestOnlyTheHoldingThatWouldPassItsNamespacesLimitIsRefused(t *testing.T) {
	g, b := NewWithT(t), New(16*mebibyte, 0)
	first, second := b.Open("shop"), b.Open("shop")
	g.Expect(first.Request(10 * mebibyte)).To(Succeed())
	g.Expect(second.Request(7 * mebibyte)).To(MatchError(ContainSubstring("the removals of namespace shop past 16 MiB")))
	g.Expect(second.Request(6 * mebibyte)).To(Succeed())
	g.Expect(b.Open("shop").Request(smallHolding)).To(Succeed())
	g.Expect(b.Open("mill").Request(16 * mebibyte)).To(Succeed())

	g.Expect(first.Request(9*mebibyte)).To(Succeed(), "a holding may shrink while its namespace is over the limit")
	first.Set(0)
	g.Expect(second.Request(15 * mebibyte)).To(Succeed())
}

func TestNamespacesThatHoldMuchCannotKeepAModestOneFromWorking(t *testing.T) {
	g, b := NewWithT(t), New(16*mebibyte, 24*mebibyte)
	g.Expect(b.Open("shop").Request(16 * mebibyte)).To(Succeed())
	g.Expect(b.Open("mill").Request(9 * mebibyte)).To(MatchError(ContainSubstring("all removals together past 24 MiB")))
	g.Expect(b.Open("mill").Request(8 * mebibyte)).To(Succeed())
	g.Expect(b.Open("pond").Request(mebibyte)).To(Succeed())
	g.Expect(b.Open("pond").Request(mebibyte)).NotTo(Succeed())
}
