package controllers

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestNamespacesTakeTurns(t *testing.T) {
	q := newFairQueue("", workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer q.ShutDown()
	for key := range strings.FieldsSeq("a/1 a/2 a/3 a/1 b/1 c/1 b/2") {
		namespace, name, _ := strings.Cut(key, "/")
		q.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}})
	}
	var order []string
	for q.Len() > 0 {
		req, _ := q.Get()
		order = append(order, req.String())
	}
	NewWithT(t).Expect(order).To(Equal(strings.Fields("a/1 b/1 c/1 a/2 b/2 a/3")))
}
