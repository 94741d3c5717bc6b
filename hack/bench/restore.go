package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// restoreMemory compares the restores of two backups, one eight times the size of the other.
func (r *rig) restoreMemory() {
	var peaks []int
	for _, n := range []int{100, 800} {
		namespace := r.fill(n, secretOf(256<<10))
		file := r.Path(namespace + ".backup")
		r.plugin("delete", "secrets", "--all", "-n", namespace, "--max-targets", strconv.Itoa(n), "--yes", "--backup", file)
		peaks = append(peaks, r.peakOfPlugin("restore", "-f", file, "--yes"))
	}
	reportMemory("restoring 800 Secrets of 256 KiB", peaks[1], 256)
	ratio := float64(peaks[1]) / float64(peaks[0])
	report("that peak", fmt.Sprintf("against %d MiB for 100 of them: %.2f ×", peaks[0], ratio), "1.5 ×", ratio <= 1.5)
}

// peakOfPlugin runs the plugin, and returns its largest resident set in MiB. What the system says of a child that has
// ended would count this program's memory too.
func (r *rig) peakOfPlugin(args ...string) (mebibytes int) {
	cmd := exec.Command(filepath.Join(r.Root, "bin", "kubectl-excise"), args...)
	cmd.Env, cmd.Stderr = r.Env(), os.Stderr
	check(cmd.Start())
	for ; ; time.Sleep(20 * time.Millisecond) {
		peak := highWaterMark.FindSubmatch(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))))
		if peak == nil { // It has ended.
			check(cmd.Wait())
			return mebibytes
		}
		mebibytes = must(strconv.Atoi(string(peak[1]))) / 1024
	}
}
