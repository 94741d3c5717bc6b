package controllers

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/status"
	"excise.dev/excise/internal/words"
)

const (
	// announceEvery spaces the events of a run that has not ended.
	announceEvery = time.Minute
	maxEventNote  = 1024
)

// announce sends the events, and takes the measure, that follow from a status which has been stored.
func (r *reconciler) announce(state *runState, removal v1alpha1.Removal, before *v1alpha1.RemovalStatus, now time.Time) {
	after := removal.GetStatus()
	ready := status.Ready(after)
	send := func(eventType, reason, note string) {
		r.events.Eventf(removal, nil, eventType, reason, "Remove", "%s", words.Clip(note, maxEventNote))
	}
	eventType := corev1.EventTypeNormal
	if status.IsStalled(after) {
		eventType = corev1.EventTypeWarning
	}
	sameRun := before.Run != nil && before.Run.Fingerprint == after.Run.Fingerprint && before.Run.RemovalUID == after.Run.RemovalUID &&
		(!before.Run.Abandoned || before.Run.Since.Equal(&after.Run.Since))
	mayRepeat := now.Sub(state.announced) > announceEvery
	switch {
	case status.Closed(after) && (!sameRun || !status.Closed(before)):
		send(eventType, ready.Reason, ready.Message)
		began := after.StartTime.Time
		if since := after.Run.Since.Time; since.Sub(began) < time.Second { // This one is not cut to seconds.
			began = since
		}
		runDuration.WithLabelValues(r.kind, ready.Reason).Observe(now.Sub(began).Seconds())
	case status.IsStalled(after) && !sameState(before, after) && (mayRepeat || state.lastWarning != ready.Reason):
		state.announced, state.lastWarning = now, ready.Reason
		send(eventType, ready.Reason, ready.Message)
	case ready.Reason == string(v1alpha1.ReasonSuspended) && !sameState(before, after):
		send(eventType, ready.Reason, ready.Message)
	case ready.Reason == string(v1alpha1.ReasonWatching) && mayRepeat && changed(after) > changed(before):
		state.announced = now
		send(eventType, "Changed", "Changed "+words.Count(changed(after), "object")+" so far")
	}
	warning := status.TTLWarning(removal)
	if slices.Contains(after.Warnings, warning) && !slices.Contains(before.Warnings, warning) {
		send(corev1.EventTypeWarning, "TTLIgnored", warning)
	}
}

func changed(s *v1alpha1.RemovalStatus) int64 {
	return ptr.Deref(s.Summary, v1alpha1.Summary{}).Changed
}
