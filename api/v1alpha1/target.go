package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Target says which objects, of any served kind, a removal works on.
type Target struct {
	// apiVersion is the group and version of the objects, such as v1 or batch/v1.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	APIVersion string `json:"apiVersion"`

	// kind is the kind of the objects. Within the API group it may be typed as kubectl takes it:
	// Node, node, nodes or pvc.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z][-A-Za-z0-9]*$`
	Kind string `json:"kind"`

	Selection `json:",inline"`
}

// Selection picks objects of one kind.
// +kubebuilder:validation:XValidation:rule="[has(self.name), has(self.selector), has(self.all) && self.all].exists_one(x, x)",message="set exactly one of name, selector and all: true"
// +kubebuilder:validation:XValidation:rule="(has(self.__namespace__) ? 1 : 0) + (has(self.namespaceSelector) ? 1 : 0) + (has(self.allNamespaces) && self.allNamespaces ? 1 : 0) <= 1",message="set at most one of namespace, namespaceSelector and allNamespaces: true"
// +kubebuilder:validation:XValidation:rule="!has(self.uid) || has(self.name)",message="uid needs name",fieldPath=".uid"
type Selection struct {
	// name is the name of the one object to work on. Set exactly one of name, selector and all.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[^/%\s]([^/%]*[^/%\s])?$`
	// +kubebuilder:validation:XValidation:rule="self != '.' && self != '..'",message="is not a name"
	Name string `json:"name,omitempty"`

	// uid narrows name to one incarnation. An object of that name with another uid is left alone.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^\S+$`
	UID types.UID `json:"uid,omitempty"`

	// selector picks objects by their labels. An empty selector is rejected.
	// +optional
	Selector *LabelSelector `json:"selector,omitempty"`

	// all picks every object of the kind. Namespaces and CustomResourceDefinitions are never deleted this way.
	// +optional
	All bool `json:"all,omitempty"`

	// namespace is where the objects are. It defaults to the removal's own, and is not for cluster-scoped kinds.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`

	// namespaceSelector picks namespaces by their labels. It skips kube-system, kube-public, kube-node-lease
	// and the operator's namespace. An empty selector is rejected; one that matches nothing selects nothing.
	// +optional
	NamespaceSelector *LabelSelector `json:"namespaceSelector,omitempty"`

	// allNamespaces looks in every namespace but kube-system, kube-public, kube-node-lease and the operator's.
	// +optional
	AllNamespaces bool `json:"allNamespaces,omitempty"`

	// createdBefore spares objects created at or after this time, so that a removal that is recreated or
	// restored later does not touch newer objects.
	// +optional
	CreatedBefore Timestamp `json:"createdBefore,omitempty"`

	// olderThan spares objects younger than this, such as 7d. A Continuous removal takes them as they come of age.
	// +optional
	OlderThan Duration `json:"olderThan,omitempty"`

	// where is a CEL expression over `object` that must be true, such as object.status.phase == "Failed".
	// Of a Secret's data it may ask only which keys there are. An object on which it fails is not selected.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`\S`
	Where string `json:"where,omitempty"`
}

// LabelSelector is a Kubernetes label selector that cannot be empty.
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty: give matchLabels or matchExpressions"
type LabelSelector struct {
	// matchLabels are labels that an object must all have.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="every key must be a label name"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// matchExpressions are requirements that an object's labels must all meet.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// LabelRequirement relates one label to a set of values.
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none",fieldPath=".values"
type LabelRequirement struct {
	// key is the name of the label.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	Key string `json:"key"`

	// operator is In, NotIn, Exists or DoesNotExist.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// values are for In and NotIn. None may be blank, since NotIn a blank value matches nearly everything.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Values []string `json:"values,omitempty"`
}
