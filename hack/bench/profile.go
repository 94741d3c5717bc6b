package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

var (
	profiles       = flag.String("profiles", "", "a folder for CPU profiles of the API server and the operator in each bulk run")
	profileSeconds = flag.Int("profile-seconds", 30, "how long each profile is; it must outlast the run")
)

// profiled does work and, with -profiles, records where the CPU time goes.
func (r *rig) profiled(name string, work func()) {
	if *profiles == "" {
		work()
		return
	}
	check(os.MkdirAll(*profiles, 0o750))
	client := must(rest.HTTPClientFor(r.Config))
	var recording errgroup.Group
	for program, address := range map[string]string{"apiserver": r.Config.Host, "operator": "http://" + r.operator.ProfileAddress} {
		file := filepath.Join(*profiles, strings.ReplaceAll(name, " ", "-")+"."+program+".pprof")
		recording.Go(func() error { return recordProfile(client, address, file) })
	}
	work()
	check(recording.Wait())
}

func recordProfile(client *http.Client, address, file string) error {
	reply, err := client.Get(fmt.Sprintf("%s/debug/pprof/profile?seconds=%d", address, *profileSeconds))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("profiling %s: %s", address, body)
	}
	return os.WriteFile(file, body, 0o600)
}
