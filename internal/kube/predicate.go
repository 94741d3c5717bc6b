package kube

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Predicate judges an object while its reply is decoded, so that it sees what is not kept, such as annotations.
type Predicate interface {
	// Evaluate is given the object as JSON. A Secret's has its keys with blank values, but also its annotations,
	// which can hold values: nothing of it may be quoted in the verdict.
	Evaluate(r Resource, body []byte) *Verdict
	// String is the same for predicates that give the same verdicts.
	String() string
}

// Verdict is what a Predicate made of one version of an object.
type Verdict struct {
	// Excluded says why the object is not selected, or is empty if it is.
	Excluded string
	// Warning is set when that is because the object could not be judged. It is the format of the warning about all such.
	Warning string
	// DueAt is when the object may be changed; zero means now.
	DueAt time.Time
}

func evaluateSecret(p Predicate, secret *corev1.Secret) (*Verdict, error) {
	shown := corev1.Secret{ObjectMeta: secret.ObjectMeta, Type: secret.Type, Immutable: secret.Immutable, Data: map[string][]byte{}}
	for key := range secret.Data {
		shown.Data[key] = []byte{}
	}
	body, err := json.Marshal(shown)
	if err != nil {
		return nil, errUndecodable
	}
	return p.Evaluate(Secrets, body), nil
}
