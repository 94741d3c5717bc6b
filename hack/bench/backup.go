package main

import (
	"fmt"
	"time"

	"excise.dev/excise/api/v1alpha1"
)

// backupCost compares the same deletes with and without a backup.
func (r *rig) backupCost() {
	n := *backupObjects
	var with, without []time.Duration
	run := func(backup *v1alpha1.BackupOptions) time.Duration {
		removal := deletes.removal(r.fill(n, deletes.create), "bulk", selected)
		removal.GetCommonSpec().Backup = backup
		return r.remove(removal, n)
	}
	sides := []func(){
		func() { without = append(without, run(nil)) },
		func() { with = append(with, run(&v1alpha1.BackupOptions{})) },
	}
	for round := range *rounds { // The sides take turns at going first.
		sides[round%2]()
		sides[1-round%2]()
	}
	reportRatio(fmt.Sprintf("deletes with a backup, %d objects, create to Ready", n), with, without, "none", 1.3)
	reportMemory(fmt.Sprint(n, " deletes with a backup"), r.peakMemory(), 128)
}
