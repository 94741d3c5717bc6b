package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// putAllInEtcd stores core objects straight in etcd, which takes a tenth of the time that the API server would.
func (r *rig) putAllInEtcd(resource, namespace string, n int, object func(i int) client.Object) {
	const batch = 128 // The most that etcd takes at once.
	type put struct {
		Put map[string][]byte `json:"requestPut"`
	}
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	each((n+batch-1)/batch, func(b int) error {
		var puts []put
		for i := b * batch; i < min(n, (b+1)*batch); i++ {
			var value bytes.Buffer
			o := object(i)
			if err := encoder.Encode(o, &value); err != nil {
				return err
			}
			puts = append(puts, put{map[string][]byte{"key": etcdKey(resource, namespace, o.GetName()), "value": value.Bytes()}})
		}
		return r.etcd("txn", map[string][]put{"success": puts})
	})
	// A list is answered once the server's cache has caught up.
	objects := r.metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
	check(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		_, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil, nil
	}))
}

// fillWithCopies is fill for a bulk run. The API server makes the first object, and the others are copies of it.
func (r *rig) fillWithCopies(n int, w workload) string {
	namespace := r.fill(1, w.create)
	first := must(r.Clientset.CoreV1().RESTClient().Get().Namespace(namespace).Resource(w.resource).Name(objectName(0)).Do(ctx).Get())
	first.GetObjectKind().SetGroupVersionKind(must(r.client.GroupVersionKindFor(first)))
	r.putAllInEtcd(w.resource, namespace, n-1, func(i int) client.Object {
		o, _ := first.DeepCopyObject().(client.Object)
		o.SetName(objectName(i + 1))
		o.SetUID(uuid.NewUUID())
		o.SetResourceVersion("")
		return o
	})
	return namespace
}

func etcdKey(resource, namespace, name string) []byte {
	return []byte("/registry/" + resource + "/" + namespace + "/" + name)
}

func (r *rig) etcd(operation string, request any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := http.Post(r.EtcdURL+"/v3/kv/"+operation, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New("etcd answered " + reply.Status)
	}
	return nil
}
