package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"excise.dev/excise/internal/backup"
	"excise.dev/excise/internal/kube"
)

const (
	// concurrency is the most requests that are active at once.
	concurrency = 16
	// requestVerbosity is the -v from which kubectl, too, logs requests.
	requestVerbosity = 6
)

// plugin is what all commands share.
type plugin struct {
	version string
	in      io.Reader
	// out is standard output, and log standard error.
	out, log *printer

	kubeFlags         *genericclioptions.ConfigFlags
	operatorNamespace string
	verbosity         int
	connector         func() (*kube.Connector, error)
	// backup is the file of --backup.
	backup *backup.File
	// impersonates is known once there is a connector.
	impersonates bool
}

func newPlugin(version string, streams genericiooptions.IOStreams) *plugin {
	p := &plugin{
		version: version, in: streams.In, out: newPrinter(streams.Out), log: newPrinter(streams.ErrOut),
		kubeFlags: genericclioptions.NewConfigFlags(true),
	}
	p.connector = sync.OnceValues(p.connect)
	return p
}

// addGlobalFlags adds kubectl's connection flags. As in kubectl, most are listed only by the command options.
func (p *plugin) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	p.kubeFlags.AddFlags(flags)
	flags.StringVar(&p.operatorNamespace, "operator-namespace", "excise-system",
		"The operator's namespace, which is guarded, and is the home of printed removals that reach beyond one namespace")
	flags.IntVarP(&p.verbosity, "v", "v", 0, "From 6, log each request's method, URL and status. No body is ever logged")
	usages := flags.FlagUsages()
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig", "as"}, flag.Name)
	})
	root.AddCommand(&cobra.Command{
		Use: "options", Short: "List the flags that every command takes", Example: "  kubectl excise options", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprint(p.out.w, usages) },
	})
	completeFlag(root, "namespace", p.completeNamespaces)
	completeFlag(root, "context", p.completeContexts)
}

// refuseBlankFlags catches -l "$UNSET" and its like, which would otherwise widen or redirect a command.
func refuseBlankFlags(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
			errs = append(errs, fmt.Errorf("--%s is blank; give it a value or leave it out", flag.Name))
		}
	})
	return errors.Join(errs...)
}

func (p *plugin) connect() (*kube.Connector, error) {
	config, err := p.kubeFlags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "kubectl-excise/" + p.version
	p.impersonates = config.Impersonate.UserName != ""
	if p.verbosity >= requestVerbosity {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return requestLogger{next, p.log} })
	}
	return kube.NewConnector(config, concurrency)
}

// client acts as the user. The command's name goes into the user agent.
func (p *plugin) client(cmd *cobra.Command) (*kube.Client, error) {
	connector, err := p.connector()
	if err != nil {
		return nil, err
	}
	return connector.As(kube.Account{}, cmd.Name()), nil
}

// namespace is that of -n, or else of the context. With all, as for -A, it is empty.
func (p *plugin) namespace(all bool) (string, error) {
	if all {
		return "", nil
	}
	namespace, _, err := p.kubeFlags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", fmt.Errorf("finding the cluster: %w", err)
	}
	return namespace, nil
}

func addAllNamespacesFlag(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all-namespaces", "A", false, "Look in every namespace")
}

// requestLogger stands in for client-go's logging, which at high verbosity has the bodies.
type requestLogger struct {
	next http.RoundTripper
	log  *printer
}

func (l requestLogger) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	reply, err := l.next.RoundTrip(request)
	if err != nil {
		l.log.linef("%s %s: %s", request.Method, request.URL.Redacted(), err)
		return nil, err
	}
	l.log.linef("%s %s %s in %s", request.Method, request.URL.Redacted(), reply.Status, time.Since(start).Round(time.Millisecond))
	return reply, nil
}
