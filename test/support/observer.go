package support

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"excise.dev/excise/api/v1alpha1"
)

// Marker is in every value of every Secret in the tests.
const Marker = "canary-7f3a9c-value"

// Secret makes an Opaque Secret whose keys hold the marker.
func Secret(namespace, name string, keys ...string) Object {
	GinkgoHelper()
	return Create(namespace, "%s", SecretManifest(name, "", keys...))
}

// SecretManifest returns a Secret, with more top-level fields, whose keys hold the marker.
func SecretManifest(name, fields string, keys ...string) string {
	var data []string
	for _, key := range keys {
		data = append(data, fmt.Sprintf("%q: %q", key, Marker+"/"+key))
	}
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}, %s}", name, strings.Join(data, ","), fields)
}

// Leaks reports whether text has the marker, plain or in base64 at any alignment.
func Leaks(text string) bool {
	for shift := range 3 {
		rest := Marker[shift:]
		if strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3]))) {
			return true
		}
	}
	return strings.Contains(text, Marker)
}

// Observer sees every status that any removal ever has, and checks the rules that hold for all of them.
type Observer struct {
	mu      sync.Mutex
	faults  []string
	history map[types.UID][]*unstructured.Unstructured
}

// Observe starts an observer for as long as the suite runs.
func Observe() *Observer {
	GinkgoHelper()
	o := &Observer{history: map[types.UID][]*unstructured.Unstructured{}}
	ctx, stop := context.WithCancel(Ctx)
	DeferCleanup(stop)
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(Cluster.Config), 0)
	see := func(seen any) {
		if removal, ok := seen.(*unstructured.Unstructured); ok {
			o.see(removal)
		}
	}
	for _, kind := range Kinds {
		_, err := factory.ForResource(v1alpha1.GroupVersion.WithResource(strings.ToLower(kind) + "s")).Informer().
			AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, seen any) { see(seen) }})
		Expect(err).NotTo(HaveOccurred())
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return o
}

func (o *Observer) see(removal *unstructured.Unstructured) {
	defer GinkgoRecover()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.history[removal.GetUID()] = append(o.history[removal.GetUID()], removal)
	s := StatusOf(removal)
	sum := s.Summary
	if sum == nil {
		sum = &v1alpha1.Summary{}
	}
	listed := count(s.Results)
	for fault, found := range map[string]bool{
		"a Secret's value is in the status":      Leaks(fmt.Sprint(removal.Object["status"])),
		"there is no Ready condition":            s.ObservedGeneration > 0 && s.Reason() == "",
		"it is Reconciling and Stalled":          s.Is("Reconciling") && s.Is("Stalled"),
		"it is Ready and Reconciling or Stalled": s.Is("Ready") && len(s.Conditions) > 1,
		"it is Ready with blocked objects":       s.Is("Ready") && sum.Blocked > 0,
		"it has finished with work or plan left": s.CompletionTime != nil && (sum.Pending > 0 || len(s.Run.Plan) > 0 || !s.Is("Ready")),
		"the counts do not add up":               sum.Matched != sum.Changed+sum.Unchanged+sum.Pending+sum.Blocked,
		"a result is not in its outcome's count": listed.Changed > sum.Changed || listed.Unchanged > sum.Unchanged ||
			listed.Pending > sum.Pending || listed.Blocked > sum.Blocked,
		"there are more results than are counted": int64(len(s.Results)) > sum.Matched,
	} {
		if found {
			o.faults = append(o.faults, fmt.Sprintf("%s: %s\n%s", removal.GetName(), fault, s))
		}
	}
}

// count sums up results as the API reference says a summary does, without the operator's own code for that.
func count(results []v1alpha1.Result) (sum v1alpha1.Summary) {
	for _, result := range results {
		switch result.Outcome {
		case "Removed", "Deleted", "Planned":
			sum.Changed++
		case "Waiting", "Terminating":
			sum.Pending++
		case "Blocked":
			sum.Blocked++
		default:
			sum.Unchanged++
		}
	}
	return sum
}

// History returns every version of a removal so far.
func (o *Observer) History(r Removal) []*unstructured.Unstructured {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.history[r.GetUID()]
}

// Check fails for any status that broke a rule since the last check.
func (o *Observer) Check() {
	GinkgoHelper()
	o.mu.Lock()
	faults := o.faults
	o.faults = nil
	o.mu.Unlock()
	Expect(faults).To(BeEmpty())
}

// CheckLogsAndEvents fails if any operator's log, or any event, has a Secret's value, a data race or a panic.
func CheckLogsAndEvents() {
	GinkgoHelper()
	for _, operator := range Cluster.Operators() {
		log := operator.Log()
		Expect(Leaks(log)).To(BeFalse(), "a Secret's value is in the operator's log")
		for _, sign := range []string{"DATA RACE", "Observed a panic", "panic: "} {
			if _, rest, found := strings.Cut(log, sign); found {
				Fail(sign + rest[:min(len(rest), 5000)])
			}
		}
	}
	events, err := Cluster.Clientset.EventsV1().Events("").List(Ctx, metav1.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	for _, event := range events.Items {
		Expect(Leaks(event.Note)).To(BeFalse(), "a Secret's value is in an event: %s", event.Note)
	}
}
