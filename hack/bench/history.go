package main

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/hack/localcluster"
	"excise.dev/excise/internal/history"
)

// replays is how often a history is written again, so that its cost is many ticks of the CPU clock.
const replays = 20

// historyCost compares the same run with and without a history. Two runs differ by more than the target, so it also
// writes the run's history again by itself, and compares the CPU time of that with the run's.
func (r *rig) historyCost() {
	work := func(namespace string, n int) time.Duration {
		return r.remove(finalizers.removal(namespace, "bulk", selected), n)
	}
	r.race(finalizers, *size,
		side{name: "no history", prepare: func() { r.restartOperator("--history-ttl=0") }, work: work},
		side{name: "a history", limit: 1.2, prepare: func() { r.restartOperator() }, work: work})

	r.restartOperator()
	var run cost
	last := r.fill(*size, finalizers.create)
	r.charge(&run, func() { work(last, *size) })
	var stored v1alpha1.RemovalRecordList
	check(r.client.List(ctx, &stored, client.InNamespace(last), client.HasLabels{v1alpha1.HistoryLabel}))
	entries, bytes := history.Read(stored.Items, func(history.Entry) bool { return true }).Entries, 0
	for _, record := range stored.Items {
		bytes += len(record.History.Entries)
	}
	report("the history of that run", fmt.Sprintf("%d entries in %d records, %d bytes each", len(entries), len(stored.Items), bytes / *size),
		fmt.Sprint(*size, " entries"), len(entries) == *size)

	var replay cost
	config := rest.CopyConfig(r.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + localcluster.Namespace + ":" + localcluster.Release
	operator := must(client.New(config, client.Options{}))
	for range replays {
		namespace := r.namespace()
		r.charge(&replay, func() { writeHistory(operator, namespace, entries, len(stored.Items)) })
	}
	share := 100 * replay.total().Seconds() / replays / run.total().Seconds()
	report("CPU time of writing it, as a share of the run's", fmt.Sprintf("%.2f%%", share), "2%", share <= 2)
}

// writeHistory stores entries as the operator does, in twice as many batches as it made records.
func writeHistory(operator client.Client, namespace string, entries []history.Entry, records int) {
	var (
		log      history.Log
		versions = map[string]string{}
	)
	for batch := range slices.Chunk(entries, len(entries)/(2*records)+1) {
		var backlog history.Backlog
		for _, entry := range batch {
			backlog.Add(entry, true)
		}
		for ; backlog.Len() > 0; backlog.Written() {
			step := log.Next(backlog.First(), time.Hour, time.Now())
			record := step.Record
			log, record.Namespace, record.ResourceVersion = step.After, namespace, versions[record.Name]
			if record.ResourceVersion == "" {
				check(operator.Create(ctx, record))
			} else {
				check(operator.Update(ctx, record))
			}
			versions[record.Name] = record.ResourceVersion
		}
	}
}
