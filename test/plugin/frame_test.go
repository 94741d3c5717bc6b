package plugin

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = Describe("The plugin", func() {
	It("exits 2 for bad usage, with nothing on standard output", func() {
		for cause, args := range map[string][]string{
			`unknown command "stcuk"`: {"stcuk"},
			"unknown flag: --nope":    {"options", "--nope"},
			"--namespace is blank":    {"options", "-n", ""},
		} {
			ran := Excise(args...).Exits(2)
			Expect(ran.Stderr).To(mention(cause, "--help"))
			Expect(ran.Stdout).To(BeEmpty())
		}
	})

	It("completes namespaces with the rights of whoever it is told to be", func() {
		Expect(Excise("__complete", "options", "-n", ns[:5]).Stdout).To(mention(ns + "\n"))
		Expect(Excise("__complete", "options", "--as=nobody", "-n", ns[:5]).Stdout).NotTo(mention(ns))
		Expect(Excise("__complete", "options", tenant("view"), "-n", ns[:5]).Stdout).NotTo(mention(ns))
	})
})
