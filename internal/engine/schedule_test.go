package engine_test

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/engine"
	"excise.dev/excise/internal/status"
)

var (
	schedules = flag.Int("schedules", 300, "how many simulated schedules to run")
	firstSeed = flag.Int("seed", 1, "the seed of the first schedule")
)

// works are what the seeds do in turn. Their number shares no factor with 3, by which the mode is chosen.
var works = []string{"delete", "finalizers", "keys", "contents", "owners", "owners", "namespace"}

// TestSchedules runs removals through random replies, other writers' edits, edits of the spec and crashes. A seed
// fixes the choices, and the Go scheduler how they interleave.
func TestSchedules(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			simulate(t, func(h *host) {
				storm := newStorm(h, uint64(seed))
				defer func() {
					if h.failed() {
						spec, _ := yaml.Marshal(h.removal)
						t.Logf("\n%s%s\n%s", strings.Join(storm.story, ""), spec, h.message())
					}
				}()
				switch work := works[seed%len(works)]; work {
				case "owners", "namespace":
					newApplication(storm, work == "namespace").play()
				default:
					newSchedule(storm, work).play()
				}
			})
		})
	}
}

const kept = "other.example.org/kept"

// schedule is a removal of objects that have nothing to do with each other.
type schedule struct {
	*storm
	work string

	// objects are those that the removal is for. It must not write to any other, nor to one that has become sacred.
	objects []*item
	sacred  map[types.UID]bool
	// emptied are the Secrets whose last key the removal took.
	emptied map[types.UID]bool
}

func newSchedule(storm *storm, work string) *schedule {
	s := &schedule{storm: storm, work: work, sacred: map[types.UID]bool{}, emptied: map[types.UID]bool{}}
	size := 3 + s.roll(10)
	if s.roll(12) == 0 {
		size += engine.MaxResults
	}
	for i := range size {
		s.objects = append(s.objects, s.create(fmt.Sprint("x", i), i))
	}
	return s
}

func (s *schedule) create(name string, number int) *item {
	kind := map[bool]string{true: "Secret", false: "ConfigMap"}[s.work == "keys"]
	return s.cluster.add(kind, "shop", name, func(o *item) {
		switch label(o); {
		case s.work == "keys" && number%2 == 0:
			o.Data = map[string][]byte{"doomed": []byte("value")}
		case s.work == "keys":
			o.Data = map[string][]byte{"doomed": []byte("value"), "kept": []byte("value")}
		case s.work == "finalizers" && number%2 == 1:
			o.Finalizers = []string{kept, doomed}
			terminate(o)
		case s.work == "finalizers":
			hold(o)
			terminate(o)
		case s.work == "contents":
			hold(o)
		}
	})
}

func (s *schedule) play() {
	s.begin(s.checkWrite)
	tail := s.options(s.roll(2) * (2 + len(s.objects)/4))
	switch s.work {
	case "delete":
		s.apply(&v1alpha1.ResourceRemoval{}, configMaps+tail)
	case "finalizers":
		s.apply(&v1alpha1.FinalizerRemoval{}, strip+", terminatingFor: 2s"+tail)
	case "keys":
		s.apply(&v1alpha1.SecretKeyRemoval{}, "target: {"+selected+"}, keys: [doomed], deleteIfEmpty: true"+tail)
	default:
		s.apply(&v1alpha1.FinalizerRemoval{}, container+tail)
	}
	s.blow(func() { s.disturb(s.objects[s.roll(len(s.objects))]) })
	s.check()
	s.checkAccounts(s.done)
}

// disturb does to an object what another writer might.
func (s *schedule) disturb(o *item) {
	how := s.roll(5)
	if s.work == "contents" {
		how = 3 * (how % 2)
	}
	s.cluster.edit(o, func(o *item) {
		s.note("another writer changes", o.Name, "in way", how)
		s.disturbed[o.UID] = s.disturbed[o.UID] || how > 0
		switch how {
		case 0:
			slices.Reverse(o.Finalizers)
		case 1:
			delete(o.Labels, "group")
			s.sacred[o.UID] = true
		case 2:
			if o.Labels == nil {
				o.Labels = map[string]string{}
			}
			o.Labels[v1alpha1.ProtectLabel], s.sacred[o.UID] = "true", true
		case 3:
			o.Finalizers = nil
			terminate(o)
		default:
			o.Data, s.disturbed[o.UID] = nil, true
		}
	})
	if s.once && s.work != "contents" && how == 3 && !slices.ContainsFunc(s.cluster.sorted(), func(i *item) bool { return i.path() == o.path() }) {
		s.create(o.Name, 0)
	}
}

// checkWrite is called under the cluster's lock.
func (s *schedule) checkWrite(w write) {
	method, o := w.method, w.before
	complain := func(what string) { s.complain(o, method+", and "+what) }
	if o.Kind != "Namespace" && (s.sacred[o.UID] || !slices.ContainsFunc(s.objects, func(i *item) bool { return i.UID == o.UID })) {
		complain("it was not to be written to")
	}
	if s.once && !slices.ContainsFunc(s.status().Run.Plan, func(p v1alpha1.PlannedObjects) bool { return slices.Contains(p.UIDs, o.UID) }) {
		complain("it was not in the stored plan")
	}
	if o.Kind == "Secret" && method == http.MethodDelete && (!s.emptied[o.UID] || len(o.Data) > 0) {
		complain("the removal had not taken its last key")
	}
	if o.Kind == "Secret" && len(o.Data) == 1 {
		s.emptied[o.UID] = true
	}
	if len(o.Finalizers) > 0 && (o.DeletionTimestamp == nil || time.Since(o.DeletionTimestamp.Time) < 2*time.Second) {
		complain("it was not due")
	}
}

func (s *schedule) done(o *item) bool {
	now := s.cluster.now(o)
	return now == nil || (s.work != "delete" && o.Kind != "Namespace" && !slices.Contains(now.Finalizers, doomed) && now.Data["doomed"] == nil)
}

func (s *schedule) check() {
	s.Expect(s.after(time.Second)).To(MatchRegexp(`^Ready .*/0/0$`), s.message())
	done := s.done
	byUID, must, may := map[types.UID]*item{}, 0, 0
	for _, o := range s.objects {
		if byUID[o.UID] = o; done(o) {
			may++
		}
		if !s.disturbed[o.UID] {
			if !s.met(o, denied) { // A crash can lose the credit for one that was refused.
				must++
			}
			s.Expect(done(o)).To(BeTrue(), "%s was left undone", o.Name)
			s.Expect(s.cluster.now(o) != nil).To(Equal(strings.Contains(fmt.Sprint(o.Finalizers, o.Data), "kept")), "%s lost too much or too little", o.Name)
		}
	}
	results, missing := status.AllResults(s.status(), s.allRecords())
	changed, named := int(s.status().Summary.Changed), map[types.UID]bool{}
	if s.work == "contents" {
		may++
	}
	s.Expect(changed).To(BeNumerically("<=", may))
	for _, r := range results {
		s.Expect(named).NotTo(HaveKey(r.Target.UID), "%s has two results", r.Target)
		named[r.Target.UID] = true
		switch {
		case r.Target.Kind == "Namespace":
		case r.Outcome == v1alpha1.OutcomeDeleted || r.Outcome == v1alpha1.OutcomeNotFound || r.Outcome == v1alpha1.OutcomeReplaced:
			s.Expect(s.cluster.now(byUID[r.Target.UID])).To(BeNil(), r.Message)
		case r.Outcome == v1alpha1.OutcomeRemoved || r.Outcome == v1alpha1.OutcomeAlreadyAbsent:
			s.Expect(done(byUID[r.Target.UID])).To(BeTrue(), r.Message)
		default:
			s.Expect(s.disturbed[r.Target.UID]).To(BeTrue(), r.Message)
		}
	}
	if s.once { // A standing rule has no plan, so a crash can lose its latest counts.
		s.Expect(changed).To(BeNumerically(">=", must))
		s.Expect(missing).To(BeZero())
		for _, o := range s.objects {
			s.Expect(named[o.UID] || (s.work == "contents" && s.disturbed[o.UID])).To(BeTrue(), "%s has no result", o.Name)
		}
	}
}
