package plugin

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = Describe("On a terminal", func() {
	const question = `\[y/N\] `

	It("anything but yes changes nothing", func() {
		o := ConfigMap(ns, "a")
		for keys, code := range map[string]int{"\n": 1, "yikes\n": 1, "\x04": 1, "\x03": 130} {
			OnTerminal("", nil, "delete", "cm/a", "-n", ns).Shows("Planned.*ConfigMap " + ns + "/a").Shows(question).Type(keys).Exits(code)
		}
		Expect(o.Untouched()).To(BeTrue())
	})

	It("yes touches only the objects and the finalizers that were shown", func() {
		const labelled = "labels: {app: x}"
		shown, gains, replaced := ConfigMap(ns, "shown", labelled, hold), ConfigMap(ns, "gains", labelled, hold), ConfigMap(ns, "replaced", labelled, hold)
		t := OnTerminal("", nil, "finalizers", "cm", "-l", "app=x", "*.example.com/*", "-n", ns).Shows(question)
		Expect(shown.Untouched()).To(BeTrue())

		newcomer := ConfigMap(ns, "newcomer", labelled, hold)
		gains.Patch("{metadata: {finalizers: [test.example.com/hold, late.example.com/hold]}}")
		replaced.Patch("{metadata: {finalizers: []}}").Delete()
		replaced = ConfigMap(ns, "replaced", labelled, hold)
		t.Type("y\n").Exits(0)
		Expect(shown.Finalizers()).To(BeEmpty())
		Expect(gains.Finalizers()).To(ContainElement("late.example.com/hold"))
		Expect(newcomer.Untouched() && replaced.Untouched()).To(BeTrue())
	})

	It("a bar shows progress, and Ctrl-C stops and says what was done", func() {
		ConfigMap(ns, "free", "labels: {app: x}")
		ConfigMap(ns, "held", "labels: {app: x}", hold)
		t := OnTerminal("", nil, "delete", "cm", "-l", "app=x", "-n", ns, "--yes").Shows(`\[#{10}-{10}\] 1/2  1 changed, 1 pending`).Type("\x03").Exits(130)
		Expect(t.Screen()).To(MatchRegexp(`(?s)\x1b\[33mTerminating.*/held.*Deleted.*/free.*Interrupted`))
	})

	It("NO_COLOR turns colour off, and a name cannot drive the terminal", func() {
		Create(ns, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "a\e[31mb"}}`)
		screen := OnTerminal("", []string{"NO_COLOR=1"}, "delete", "roles", "--all", "-n", ns, "--dry-run").Exits(0).Screen()
		Expect(screen).To(And(mention("[31mb"), Not(MatchRegexp(`\x1b\[\d+m`))))
	})

	It("find-value does not show what is typed", func() {
		Secret(ns, "db", "password")
		OnTerminal("", nil, "find-value", "-n", ns).Shows("not shown").Type(Marker + "/password\n").Shows("key password").Exits(0)
	})
})
