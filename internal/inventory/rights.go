package inventory

import (
	"context"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	// rulesLast is how long the server's word on an account's rights is taken.
	rulesLast = 10 * time.Second
	// refusalLasts is how long a refusal stands where the server cannot say what the account may do.
	refusalLasts = 5 * time.Minute
)

// rights keeps a run with few rights from filling the audit log with refusals. After an account's first, it asks the
// server what that account may do, and sends only those requests.
type rights struct {
	// limited has the accounts that have met a refusal, over all runs.
	limited *sync.Map
	// asking is a lock for rules. It is held during a request.
	asking   chan struct{}
	rules    *cache.Expiring
	refusals *cache.Expiring
}

type right struct {
	verb      string
	kind      schema.GroupResource
	namespace string
}

func newRights(limited *sync.Map) *rights {
	return &rights{limited: limited, asking: make(chan struct{}, 1), rules: cache.NewExpiring(), refusals: cache.NewExpiring()}
}

// note takes in the outcome of a request.
func (r *rights) note(client *kube.Client, asked right, err error) {
	if r != nil && kube.Failed(err, v1alpha1.ReasonForbidden) {
		r.limited.Store(client.Account(), true)
		r.refusals.Set(asked, true, refusalLasts)
	}
}

// check returns the refusal that a request is known to meet.
func (r *rights) check(ctx context.Context, client *kube.Client, asked right) error {
	if r == nil {
		return nil
	}
	if _, limited := r.limited.Load(client.Account()); !limited {
		return nil
	}
	if home := client.Account().ConfinedTo; home != "" && home != asked.namespace {
		return nil // The client refuses that by itself.
	}
	_, refused := r.refusals.Get(asked)
	if rules := r.rulesIn(ctx, client, asked.namespace); rules != nil {
		refused = !slices.ContainsFunc(rules.ResourceRules, asked.grantedBy)
	}
	if !refused {
		return nil
	}
	where := ""
	if asked.namespace != "" {
		where = " in namespace " + asked.namespace
	}
	return kube.Failf(v1alpha1.ReasonForbidden, "%s may not %s %s%s", client.Account(), asked.verb, asked.kind, where)
}

func (r *rights) rulesIn(ctx context.Context, client *kube.Client, namespace string) *authorizationv1.SubjectRulesReviewStatus {
	r.asking <- struct{}{}
	defer func() { <-r.asking }()
	known, found := r.rules.Get(namespace)
	rules, _ := known.(*authorizationv1.SubjectRulesReviewStatus)
	if found {
		return rules
	}
	rules, err := client.Rules(ctx, namespace)
	if err != nil || rules.Incomplete {
		r.rules.Set(namespace, nil, refusalLasts)
		return nil
	}
	r.rules.Set(namespace, rules, rulesLast)
	return rules
}

func (asked right) grantedBy(rule authorizationv1.ResourceRule) bool {
	covers := func(list []string, value string) bool {
		return slices.Contains(list, value) || slices.Contains(list, "*")
	}
	return len(rule.ResourceNames) == 0 &&
		covers(rule.Verbs, asked.verb) && covers(rule.APIGroups, asked.kind.Group) && covers(rule.Resources, asked.kind.Resource)
}
