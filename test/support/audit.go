package support

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Audit is a point in the API server's audit log.
type Audit int64

// Requests are entries of the audit log.
type Requests []auditv1.Event

// AuditFromNow returns the present end of the log.
func AuditFromNow() Audit {
	GinkgoHelper()
	info, err := os.Stat(Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	return Audit(info.Size())
}

// Requests returns what ServiceAccounts, which in these clusters means operators, have sent since. A watch is there
// from its start.
func (a Audit) Requests() Requests {
	GinkgoHelper()
	file, err := os.Open(Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	log, err := io.ReadAll(io.NewSectionReader(file, int64(a), 1<<40))
	Expect(err).NotTo(HaveOccurred())
	var requests Requests
	seen := map[types.UID]bool{} // Kubernetes 1.30 logs the start of a watch twice.
	for line := range bytes.Lines(log) {
		var event auditv1.Event
		if json.Unmarshal(line, &event) == nil && (event.Verb == "watch") == (event.Stage == auditv1.StageResponseStarted) && !seen[event.AuditID] {
			seen[event.AuditID] = true
			if event.ObjectRef == nil {
				event.ObjectRef = &auditv1.ObjectReference{}
			}
			requests = append(requests, event)
		}
	}
	return requests
}

// Where keeps the requests that pass a test.
func (r Requests) Where(keep func(auditv1.Event) bool) Requests {
	return slices.DeleteFunc(slices.Clone(r), func(e auditv1.Event) bool { return !keep(e) })
}

// By keeps the requests that were made for a removal.
func (r Requests) By(removal Removal) Requests {
	return r.Where(func(e auditv1.Event) bool { return strings.Contains(e.UserAgent, string(removal.GetUID())) })
}

// To keeps the requests for a resource, with any of the verbs if some are given.
func (r Requests) To(resource string, verbs ...string) Requests {
	return r.Where(func(e auditv1.Event) bool {
		return e.ObjectRef.Resource == resource && (len(verbs) == 0 || slices.Contains(verbs, e.Verb))
	})
}

// Writes keeps the requests that are not reads, apart from those for the lease.
func (r Requests) Writes() Requests {
	return r.Where(func(e auditv1.Event) bool {
		// A review of one's own rules is a question, though it is sent as a create.
		return !slices.Contains([]string{"get", "list", "watch"}, e.Verb) &&
			!slices.Contains([]string{"leases", "selfsubjectrulesreviews"}, e.ObjectRef.Resource)
	})
}

// Lines returns each request as its verb and URI.
func (r Requests) Lines() []string {
	var lines []string
	for _, e := range r {
		lines = append(lines, e.Verb+" "+e.RequestURI)
	}
	return lines
}
