// Package k9s presses the keys of config/k9s in k9s itself, on a pseudo-terminal and a real control plane.
package k9s

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

var program = flag.String("k9s", "", "the path that hack/k9s.sh prints")

func TestK9s(t *testing.T) {
	if *program == "" {
		t.Fatal("this suite needs -k9s; run make test-k9s")
	}
	RegisterFailHandler(Fail)
	RunSpecs(t, "k9s")
}

// ns is a namespace of the test's own, and home is the user's home and working folder.
var ns, home string

var _ = BeforeSuite(func() { StartBareCluster(localcluster.Options{}) })

var _ = BeforeEach(func() {
	ns, home = NewNamespace(), GinkgoT().TempDir()
	config := filepath.Join(home, ".config", "k9s")
	Expect(os.CopyFS(filepath.Join(config, "plugins"), os.DirFS(filepath.Join(Cluster.Root, "config", "k9s")))).To(Succeed())
	// Without this, k9s asks GitHub for its latest release.
	Expect(os.WriteFile(filepath.Join(config, "config.yaml"), []byte("k9s: {skipLatestRevCheck: true}\n"), 0o600)).To(Succeed())
	writeKubeconfig(".kube/config", "admin", Cluster.Config.BearerToken)
})

// writeKubeconfig writes a file in home with one context, for the test's cluster, and returns its path.
func writeKubeconfig(name, context, token string) string {
	GinkgoHelper()
	path := filepath.Join(home, name)
	Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: Cluster.Config.Host, CertificateAuthorityData: Cluster.CertPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{context: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: "local", AuthInfo: context}},
		CurrentContext: context,
	}, path)).To(Succeed())
	return path
}

// A session is k9s with the cursor on one object.
type session struct {
	terminal *Terminal
	row      string
}

// open starts k9s in a view that has one row, and waits until it shows this name.
func open(name string, env []string, args ...string) session {
	GinkgoHelper()
	cmd := exec.Command(*program, append(args, "--splashless", "--headless", "--logFile="+filepath.Join(home, "k9s.log"))...)
	path := filepath.Join(Cluster.Root, "bin") + ":" + Cluster.Bin + ":" + os.Getenv("PATH")
	cmd.Dir = home
	cmd.Env = append([]string{"HOME=" + home, "XDG_CONFIG_HOME=" + home + "/.config", "PATH=" + path, "TERM=xterm"}, env...)
	// k9s finds its discovery cache by the account and not by HOME, and so would miss a kind that is newer than an earlier test.
	cmd.Env = append(cmd.Env, "KUBECACHEDIR="+filepath.Join(home, "cache"))
	s := session{StartOnTerminal(cmd), regexp.QuoteMeta(name)}
	s.terminal.Shows(s.row)
	return s
}

const prompt = "Press Enter to return to k9s"

// colour matches the escape sequences with which the plugin marks words.
var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// press returns what a key put on the screen, and goes back to k9s.
func (s session) press(key string) string {
	GinkgoHelper()
	before := len(s.terminal.Screen())
	shown := s.terminal.Type(key).Shows(prompt).Screen()[before:]
	s.terminal.Type("\r").Shows(s.row)
	return colour.ReplaceAllString(shown, "")
}
