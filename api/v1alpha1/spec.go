package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Mode says whether a removal runs once or stands as a rule.
// +kubebuilder:validation:Enum=Once;Continuous
type Mode string

// The modes.
const (
	ModeOnce       Mode = "Once"
	ModeContinuous Mode = "Continuous"
)

// InUsePolicy says what to do when something still needs what would be removed.
// +kubebuilder:validation:Enum=Refuse;Remove
type InUsePolicy string

// The policies for things in use.
const (
	InUseRefuse InUsePolicy = "Refuse"
	InUseRemove InUsePolicy = "Remove"
	// InUseSkip is only for a ResourceRemoval.
	InUseSkip InUsePolicy = "Skip"
)

// The limits of maxTargets.
const (
	MaxTargetsOnce       = 100_000
	MaxTargetsContinuous = 1_000_000
)

// CommonSpec holds the fields that every kind of removal has.
// +kubebuilder:validation:XValidation:rule="self.mode == 'Continuous' || self.maxTargets <= 100000",message="may be at most 100000 in mode Once",fieldPath=".maxTargets"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Continuous' || !has(self.mustMatch) || !self.mustMatch",message="is not for mode Continuous",fieldPath=".mustMatch"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Continuous' || !has(self.runID)",message="is not for mode Continuous",fieldPath=".runID"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Continuous' || !has(self.ttlSecondsAfterFinished)",message="is not for mode Continuous",fieldPath=".ttlSecondsAfterFinished"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Continuous' || !has(self.expectPlan)",message="is not for mode Continuous",fieldPath=".expectPlan"
// +kubebuilder:validation:XValidation:rule="self.mode == 'Continuous' || !has(self.notice)",message="is only for mode Continuous",fieldPath=".notice"
type CommonSpec struct {
	// serviceAccountName is the account, in the removal's namespace, as which targets are read and changed.
	// The removal's author needs the right to impersonate it. Without one, a removal in the operator's
	// namespace runs as the admin account, and any other as the editor account, within its own namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// mode is Once, which works on the objects that match now and then finishes, or Continuous, a standing rule.
	// +optional
	// +kubebuilder:default=Once
	Mode Mode `json:"mode,omitempty"`

	// dryRun sends each write as a server-side dry run, so RBAC and admission answer and nothing changes.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// suspend stops work, also in mid-run. The run goes on when it is unset.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// maxTargets is the most objects that may be changed; when more would be, none is. In mode Continuous it
	// limits the objects due at one time. At most 100000 in mode Once.
	// +optional
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	MaxTargets int32 `json:"maxTargets,omitempty"`

	// maxPerMinute is the most objects that are changed in any minute. The others are Waiting, and their timeout
	// has not begun. A dry run is not slowed.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	MaxPerMinute int32 `json:"maxPerMinute,omitempty"`

	// notice has a standing rule warn each object this long before it is due, with the Event RemovalScheduled and the
	// annotation cleanup.excise.dev/due. Nothing is changed before that time, so an object that is overdue when it is
	// first seen gets its whole notice. The account needs the verb patch on the objects. A dry run gives no notice.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be more than zero"
	Notice Duration `json:"notice,omitempty"`

	// expectPlan is the status.planDigest of a preview. Nothing is written unless this run's plan has that digest.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^\S+$`
	ExpectPlan string `json:"expectPlan,omitempty"`

	// backup stores what each write will destroy before that write is made, for kubectl excise restore. It copies
	// Secret values too, into Secrets in the removal's namespace, so do not set it to remove a value that has leaked.
	// +optional
	Backup *BackupOptions `json:"backup,omitempty"`

	// mustMatch makes it a failure to find nothing to remove.
	// +optional
	MustMatch bool `json:"mustMatch,omitempty"`

	// timeout is how long waiting or retrying goes on, from when an object is due, before the removal is Stalled.
	// +optional
	// +kubebuilder:default="5m"
	Timeout Duration `json:"timeout,omitempty"`

	// runID is any text. Change it to run a finished removal again.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	RunID string `json:"runID,omitempty"`

	// ttlSecondsAfterFinished deletes the removal this long after it succeeded. It is ignored on a removal
	// that Helm, Flux or Argo CD tracks, since they would recreate it and it would run again.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// DeleteOptions says how objects are deleted.
type DeleteOptions struct {
	// propagationPolicy says what becomes of dependents: Background and Foreground delete them, after or
	// before the object; Orphan keeps them.
	// +optional
	// +kubebuilder:default=Background
	// +kubebuilder:validation:Enum=Background;Foreground;Orphan
	PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy,omitempty"`

	// gracePeriodSeconds replaces the object's own grace period. With 0 a Pod goes without waiting for its node.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`

	// volumes says what becomes of the data of bound claims that go. Retain sets each volume's reclaim policy to
	// Retain first, and Delete lets the data go. Unset, a target is Blocked if data would go with it, unless it is
	// itself the claim, and the target names that kind exactly.
	// +optional
	Volumes VolumePolicy `json:"volumes,omitempty"`

	// order is for a ResourceRemoval. With Dependency, objects that a controller must finalize go first, and what that
	// controller may need only once they are gone. With None, all go at once.
	// +optional
	// +kubebuilder:default=Dependency
	Order Order `json:"order,omitempty"`
}
