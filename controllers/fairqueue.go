package controllers

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// fairQueue hands out the requests of each namespace in turn, so that one with thousands of removals does not keep
// another waiting. client-go's work queue, which it is the storage of, does the locking.
type fairQueue struct {
	turns   []string
	waiting map[string][]reconcile.Request
	length  int
}

func newFairQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) queue {
	type item = reconcile.Request
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[item]{Name: name, Queue: &fairQueue{waiting: map[string][]item{}}})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[item]{Name: name, Queue: fair})
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[item]{DelayingQueue: delaying})
}

func (*fairQueue) Touch(reconcile.Request) {}

func (q *fairQueue) Len() int { return q.length }

func (q *fairQueue) Push(req reconcile.Request) {
	if len(q.waiting[req.Namespace]) == 0 {
		q.turns = append(q.turns, req.Namespace)
	}
	q.waiting[req.Namespace] = append(q.waiting[req.Namespace], req)
	q.length++
}

func (q *fairQueue) Pop() reconcile.Request {
	namespace := q.turns[0]
	waiting := q.waiting[namespace]
	delete(q.waiting, namespace)
	q.turns, q.length = q.turns[1:], q.length-1
	if len(waiting) > 1 {
		q.turns, q.waiting[namespace] = append(q.turns, namespace), waiting[1:]
	}
	return waiting[0]
}
