package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// cpuTime is what a process has used so far, with the children that it has waited for. It needs Linux, whose clock
// ticks are hundredths of a second.
func cpuTime(pid int) (used time.Duration) {
	_, after, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))), ") ")
	for _, ticks := range strings.Fields(after)[11:15] {
		used += time.Duration(must(strconv.Atoi(ticks))) * 10 * time.Millisecond
	}
	return used
}

// cost is the CPU time of the API server, etcd, the controller manager and the clients.
type cost [4]time.Duration

func (r *rig) costSoFar() (c cost) {
	for i, server := range r.Servers() {
		if !server.Exited() {
			c[i] = cpuTime(server.PID())
		}
	}
	c[3] = cpuTime(r.operator.PID()) + cpuTime(os.Getpid())
	return c
}

// awaitQuiet returns once the controller manager has caught up, and a new operator has read what is there.
func (r *rig) awaitQuiet() {
	const pause = 200 * time.Millisecond
	for range 50 {
		var spent cost
		if r.charge(&spent, func() { time.Sleep(pause) }); spent.total() < pause/4 {
			return
		}
	}
}

// charge adds to c what the work takes.
func (r *rig) charge(c *cost, work func()) {
	before := r.costSoFar()
	work()
	for i, after := range r.costSoFar() {
		c[i] += after - before[i]
	}
}

func (c cost) total() time.Duration { return c[0] + c[1] + c[2] + c[3] }

func (c cost) String() string {
	mean := func(i int) float64 { return c[i].Seconds() / float64(*rounds) }
	return fmt.Sprintf("API server %.1f, etcd %.1f, controller manager %.1f, client %.1f", mean(0), mean(1), mean(2), mean(3))
}
