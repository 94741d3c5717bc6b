package main

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// hang has a webhook keep every update of a ConfigMap with the label hang waiting, and tells of each that arrives.
func (r *rig) hang() (arrived <-chan struct{}, stop func()) {
	calls := make(chan struct{}, samples)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // Until the body is read, the caller's end goes unnoticed.
		select {
		case calls <- struct{}{}:
		default:
		}
		<-request.Context().Done()
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(r.CertPEM, r.KeyPEM))}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	check(r.client.Create(ctx, &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "hang"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "hang.example.com", AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
			SideEffects:    new(admissionregistrationv1.SideEffectClassNone),
			ClientConfig:   admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: r.CertPEM},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"hang": "yes"}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}))
	return calls, func() {
		server.CloseClientConnections()
		server.Close()
	}
}

// behindWebhook times a rule on a healthy object, while its write to another hangs.
func (r *rig) behindWebhook() {
	const tries = 5
	arrived, stop := r.hang()
	defer stop()
	forKubectl, namespace := r.fill(tries, finalizers.create), r.fill(tries, (*rig).createHeld)
	r.remove(standingRule(namespace, "rule"), 0)
	watcher := r.watchConfigMaps(namespace)
	defer watcher.Stop()
	var kubectl, ours []time.Duration
	for i := range tries {
		kubectl = append(kubectl, r.kubectlPatch(client.ObjectKey{Namespace: forKubectl, Name: objectName(i)}))
		check(finalizers.create(r, metav1.ObjectMeta{Namespace: namespace, Name: objectName(tries + i), Labels: map[string]string{"bench": "yes", "hang": "yes"}}))
		<-arrived
		ours = append(ours, r.untilGone(watcher, namespace, objectName(i)))
	}
	reportRatio("a healthy object behind one that hangs in a webhook", ours, kubectl, "kubectl patch", besideLimit)
}
