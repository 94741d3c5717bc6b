package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/creack/pty"
)

// farAway runs the plugin on a terminal, behind a slow line to a wide cluster.
func (r *rig) farAway() {
	r.widen()
	r.fromAfar("stuck -A --older-than 0s", "61 objects stuck in the cluster")
	r.fromAfar("why namespace/"+teamName(0), "no controller was found")
	r.fromAfar("why "+wideKind(0).plural+"/item -n "+teamName(1), "no controller was found")
	r.fromAfar("why "+wideKind(1).plural+"/link-0 -n "+teamName(2), "link-49")
	r.fromAfar("delete namespace "+teamName(wideNamespaces-1)+" --volumes Delete --dry-run", "1 would change")
	r.fromAfar("delete namespaces -l tenth=yes --volumes Delete --dry-run", "20 would change")
	r.fromAfar("delete namespaces -l live=yes --volumes Delete --max-targets 200 --dry-run", "199 would change")
	r.fromAfar("find-value -A --from pull:token -n "+teamName(1), teamName(wideNamespaces-10)+"/pull")
	r.fromAfar("leftovers", "running.example.org")
	r.fromAfar("leftovers "+goneDomain, "would delete")

	file := r.Path("far.backup")
	r.plugin("delete", "configmaps,secrets,deployments", "-A", "-l", "part=app,live=yes", "--max-targets", "1000", "--yes", "--backup", file)
	r.fromAfar("restore -f "+file+" --dry-run", "Planned")
	r.fromAfar("restore -f "+file+" --yes", "Restored")
}

// fromAfar measures one command, which must show what is wanted.
func (r *rig) fromAfar(command, wanted string) {
	proxy := must(r.StartProxy(*delay))
	defer proxy.Close()
	var (
		screen  string
		silence time.Duration
	)
	took := timed(func() { screen, silence = r.onTerminal(append(strings.Fields(command), "--server", proxy.URL)...) })
	requests, name := proxy.Requests(), "`"+strings.ReplaceAll(command, r.Dir+"/", "")+"`"
	if *trace {
		for _, request := range requests {
			fmt.Fprintln(os.Stderr, request.Depth, request)
		}
		fmt.Fprintln(os.Stderr, screen)
	}
	floor := time.Duration(len(requests)) * *delay / workers
	reportRatio(name, []time.Duration{took}, []time.Duration{floor},
		fmt.Sprintf("its %d requests at %d at a time (%d were in a row)", len(requests), workers, requests.Depth()), 2)
	repeats := requests.Repeats()
	report("its requests that were made before", fmt.Sprint(len(repeats)), "0", len(repeats) == 0)
	report("its longest silence", round(silence).String(), "1s", silence <= time.Second)
	if !strings.Contains(screen, wanted) {
		report("its output", "lacks "+wanted, "", false)
	}
}

// onTerminal returns what the plugin showed, and the longest time in which it showed nothing new.
func (r *rig) onTerminal(args ...string) (screen string, silence time.Duration) {
	cmd := exec.Command(filepath.Join(r.Root, "bin", "kubectl-excise"), args...)
	cmd.Env = append(r.Env(), "TERM=xterm", "NO_COLOR=1")
	terminal := must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120}))
	defer terminal.Close()
	var shown strings.Builder
	buffer := make([]byte, 1<<16)
	for last := time.Now(); ; last = time.Now() {
		n, err := terminal.Read(buffer)
		shown.Write(buffer[:n])
		silence = max(silence, time.Since(last))
		if err != nil { // The program has closed its side.
			break
		}
	}
	if err := cmd.Wait(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &shown))
	}
	return shown.String(), silence
}
