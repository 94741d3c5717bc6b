package leftovers

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

func TestAWebhookForTheDomainAloneIsASignOfLifeAndNotTheDomains(t *testing.T) {
	for groups, servers := range map[string]int{`"mill.example.com"`: 1, `"mill.example.com", "apps"`: 0, `"*"`: 0} {
		trace := Trace{Item: inventory.Item{Object: &kube.Object{Body: fmt.Appendf(nil,
			`{"webhooks":[{"name":"vwheel.kb.io","clientConfig":{"service":{"namespace":"mill","name":"hook"}},"rules":[{"apiGroups":[%s]}]}]}`, groups)}}}
		trace.readWebhooks("mill.example.com")
		g := NewWithT(t)
		g.Expect(trace.servers).To(HaveLen(servers), groups)
		g.Expect(trace.Role).To(BeEmpty(), groups)
	}
}
