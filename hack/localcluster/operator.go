package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The usual chart, release and namespace.
const (
	Chart     = "charts/excise"
	Release   = "excise"
	Namespace = "excise-system"
)

// Install installs or upgrades the usual release, and returns once its roles and policy are in force.
func (c *Cluster) Install(helmArgs ...string) error {
	args := []string{"upgrade", "--install", Release, c.Chart, "--namespace", Namespace, "--create-namespace", "--reset-values"}
	if _, err := c.Run("", "helm", append(args, helmArgs...)...); err != nil {
		return err
	}
	return c.AwaitInstallation()
}

// AwaitInstallation waits until the CRDs are served, kubectl knows them, and the edit role has taken in Excise's rules.
func (c *Cluster) AwaitInstallation() error {
	crds, err := c.Run("", "kubectl", "get", "crds", "--output=jsonpath={.items[?(@.spec.group=='cleanup.excise.dev')].spec.names.plural}")
	if err != nil {
		return err
	}
	err = c.controllers.await(func() error {
		list, err := c.Clientset.Discovery().ServerResourcesForGroupVersion("cleanup.excise.dev/v1alpha1")
		if err != nil {
			return err
		}
		for plural := range strings.FieldsSeq(crds) {
			if !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
				return fmt.Errorf("%s are not served", plural)
			}
		}
		edit, err := c.Clientset.RbacV1().ClusterRoles().Get(context.Background(), "edit", metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, rule := range edit.Rules {
			if slices.Contains(rule.Resources, "editors") {
				return nil
			}
		}
		return errors.New("the aggregated roles are not ready")
	})
	if err != nil {
		return err
	}
	// Installing fills kubectl's cache before the CRDs exist, and kubectl looks a category up only there.
	return c.controllers.await(func() error {
		_, err := c.Run("", "kubectl", "get", "removals")
		return err
	})
}

// OperatorOptions say how to run the operator. The zero value runs bin/excise for the usual release.
type OperatorOptions struct {
	// Binary is absolute, or relative to the checkout.
	Binary                string
	Namespace, Deployment string
	// Server takes the place of the API server's address.
	Server string
	// Args follow the Deployment's, and so override them.
	Args []string
	// Profiles has it serve Go's profiles.
	Profiles bool
}

// Operator is a running operator.
type Operator struct {
	*Process
	MetricsAddress, HealthAddress, ProfileAddress string
}

// Token returns a token of a ServiceAccount.
func (c *Cluster) Token(namespace, name string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))}}
	reply, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return reply.Status.Token, nil
}

// StartOperator runs the operator with the arguments and environment of its Deployment and a token of its ServiceAccount, and
// returns once it is ready.
func (c *Cluster) StartOperator(options OperatorOptions) (*Operator, error) {
	namespace := cmp.Or(options.Namespace, Namespace)
	deployment, err := c.Clientset.AppsV1().Deployments(namespace).Get(context.Background(), cmp.Or(options.Deployment, Release), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	token, err := c.Token(namespace, pod.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("operator-%d", len(c.operators))
	kubeconfig := c.Path(name + ".kubeconfig")
	metricsPort, metricsErr := freePort()
	healthPort, healthErr := freePort()
	if err := errors.Join(metricsErr, healthErr, c.writeKubeconfig(kubeconfig, cmp.Or(options.Server, c.Config.Host), token)); err != nil {
		return nil, err
	}
	operator := &Operator{MetricsAddress: address(metricsPort), HealthAddress: address(healthPort)}
	binary := cmp.Or(options.Binary, "bin/excise")
	if !filepath.IsAbs(binary) {
		binary = filepath.Join(c.Root, binary)
	}
	args := slices.Concat(pod.Containers[0].Args,
		[]string{"--metrics-bind-address=" + operator.MetricsAddress, "--health-probe-bind-address=" + operator.HealthAddress}, options.Args)
	if options.Profiles {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		operator.ProfileAddress = address(port)
		args = append(args, "--pprof-bind-address="+operator.ProfileAddress)
	}
	env := []string{"KUBECONFIG=" + kubeconfig, "POD_NAMESPACE=" + namespace}
	if limit := pod.Containers[0].Resources.Limits.Memory().Value(); limit > 0 { // A process has no cgroup of its own to read.
		env = append(env, fmt.Sprint("GOMEMLIMIT=", limit-limit/10))
	}
	for _, variable := range pod.Containers[0].Env {
		if variable.ValueFrom == nil {
			env = append(env, variable.Name+"="+variable.Value)
		}
	}
	if operator.Process, err = start(c.Path(name+".log"), env, binary, args...); err != nil {
		return nil, fmt.Errorf("starting the operator; make build makes it: %w", err)
	}
	c.operators = append(c.operators, operator)
	return operator, operator.await(func() error {
		reply, err := http.Get("http://" + operator.HealthAddress + pod.Containers[0].ReadinessProbe.HTTPGet.Path)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return errors.New(reply.Status)
		}
		return nil
	})
}

// Operators returns every operator that was started.
func (c *Cluster) Operators() []*Operator { return c.operators }
