package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// DueAnnotation is on an object that has been given notice. No rule with a notice changes it before that time.
	DueAnnotation = "cleanup.excise.dev/due"
	// NoticesLabel is "true" on each RemovalRecord that holds notices.
	NoticesLabel = "cleanup.excise.dev/notices"
	// NoticeFormat is the format of the pages of notices that this release writes.
	NoticeFormat = 1
)

// NoticePage has some of the notices that a standing rule has given. It outlives the rule until they are withdrawn.
// +structType=atomic
type NoticePage struct {
	// removal is the rule.
	Removal ObjectReference `json:"removal"`

	// serviceAccountName is the rule's, as which its annotations are taken off again.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// items are the notices.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Items []Notice `json:"items"`
}

// Notice is what a rule has told one object.
type Notice struct {
	// object is the object.
	Object ObjectReference `json:"object"`

	// resource is the plural under which its kind is served.
	// +kubebuilder:validation:MaxLength=253
	Resource string `json:"resource"`

	// due is when the rule would have changed it without notice. It is absent if that is at once.
	// +optional
	Due metav1.Time `json:"due,omitzero"`

	// at is the time that was announced.
	At metav1.Time `json:"at"`

	// postponed is true if someone else chose that time, in the annotation.
	// +optional
	Postponed bool `json:"postponed,omitempty"`

	// withdrawn is true if only its annotation is left to take off.
	// +optional
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Upcoming is an object that waits for its time.
type Upcoming struct {
	// target is the object. It has no uid.
	Target ObjectReference `json:"target"`

	// due is when it is to be changed, notice included.
	Due metav1.Time `json:"due"`
}
