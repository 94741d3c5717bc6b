// Command kubectl-excise is the kubectl plugin.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	_ "time/tzdata" // --where can name a time zone, and neither the image nor Windows has files for them.

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl has this provider built in.

	"excise.dev/excise/internal/cli"
)

// version is set by the linker.
var version = "dev"

func main() {
	args := os.Args[1:]
	// kubectl asks a program named kubectl_complete-excise for completions; make install links that name to this one.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	ctx := context.Background()
	// A closed terminal is like Ctrl-C, but it can signal twice, and the second must not break off a write.
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends the program at once.
	os.Exit(cli.Main(ctx, version, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
