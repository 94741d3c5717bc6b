// Package controllers connects removals of every kind to the shared lifecycle, and stores their status.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/action/finalizer"
	"excise.dev/excise/internal/action/resource"
	"excise.dev/excise/internal/action/secretkey"
	"excise.dev/excise/internal/identity"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/run"
	"excise.dev/excise/internal/target"
	"excise.dev/excise/internal/watch"
)

// Options are the operator's settings.
type Options struct {
	// Namespace is the operator's own.
	Namespace string
	// AdminServiceAccount and EditorServiceAccount name the default accounts. An empty name turns one off.
	AdminServiceAccount, EditorServiceAccount string
	// AdmissionPolicy names the policy and its binding.
	AdmissionPolicy        string
	RequireAdmissionPolicy bool
	// Concurrency bounds the active requests about targets, over all removals.
	Concurrency int
}

// NewManager returns a manager that runs the controllers of all kinds. It sets the scheme and the cache of base.
func NewManager(config *rest.Config, base manager.Options, options Options) (manager.Manager, error) {
	base.Scheme = runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(base.Scheme), corev1.AddToScheme(base.Scheme), admissionv1.AddToScheme(base.Scheme)); err != nil {
		return nil, err
	}
	base.Cache = cache.Options{DefaultTransform: trim}
	if options.RequireAdmissionPolicy {
		own := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", options.AdmissionPolicy)}
		base.Cache.ByObject = map[client.Object]cache.ByObject{
			&admissionv1.ValidatingAdmissionPolicy{}: own, &admissionv1.ValidatingAdmissionPolicyBinding{}: own,
		}
	}
	mgr, err := manager.New(config, base)
	if err != nil {
		return nil, fmt.Errorf("connecting to the API server: %w", err)
	}
	connector, err := kube.NewConnector(config, options.Concurrency)
	if err != nil {
		return nil, err
	}
	engine := &run.Engine{
		Connector: connector, Watches: watch.NewHub(connector), Clock: clock.RealClock{}, Concurrency: options.Concurrency,
		Guards: &target.Guards{
			Cache: mgr.GetCache(), Live: mgr.GetAPIReader(), Namespace: options.Namespace, Installation: options.AdmissionPolicy,
		},
		Identity: &identity.Resolver{
			Cache: mgr.GetCache(), Live: mgr.GetAPIReader(), Namespace: options.Namespace,
			Admin: options.AdminServiceAccount, Editor: options.EditorServiceAccount,
			Policy: options.AdmissionPolicy, RequirePolicy: options.RequireAdmissionPolicy,
		},
	}
	return mgr, errors.Join(
		registerMetrics(engine.Watches),
		register(mgr, engine, finalizer.New),
		register(mgr, engine, secretkey.New),
		register(mgr, engine, resource.New),
	)
}

// register starts a controller for the kind of removal that newAction takes.
func register[T any, R interface {
	*T
	v1alpha1.Removal
}](mgr manager.Manager, engine *run.Engine, newAction func(R, kube.Resource) (action.Action, error)) error {
	gvk, err := mgr.GetClient().GroupVersionKindFor(R(new(T)))
	if err != nil {
		return err
	}
	r := &reconciler{
		kind: gvk.Kind, engine: engine, client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(kube.FieldManager),
		newRemoval: func() v1alpha1.Removal { return R(new(T)) },
		newAction: func(removal v1alpha1.Removal, resource kube.Resource) (action.Action, error) {
			return newAction(removal.(R), resource) //nolint:forcetypeassert // It came from newRemoval.
		},
	}
	// Asking for the informer now makes a missing CRD an error at the start, and keeps a standby replica warm.
	if _, err := mgr.GetCache().GetInformer(context.Background(), r.newRemoval()); err != nil {
		return fmt.Errorf("watching %s; is the chart installed? %w", r.kind, err)
	}
	return r.watch(mgr)
}

// trim drops from the operator's caches what it never reads.
func trim(cached any) (any, error) {
	switch o := cached.(type) {
	case *metav1.PartialObjectMetadata:
		o.Annotations, o.ManagedFields = nil, nil
	case metav1.Object:
		entries := o.GetManagedFields()
		for i := range entries {
			entries[i].FieldsV1 = nil
		}
	}
	return cached, nil
}

// CachesSynced is a readiness check that passes once the operator can see its removals.
func CachesSynced(mgr manager.Manager) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), 500*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches have not synced")
		}
		return nil
	}
}
