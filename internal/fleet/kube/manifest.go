package kube

import (
	"bytes"
	"time"

	"go.yaml.in/yaml/v3"

	"tokenmeter/internal/scrub"
)

const (
	containerName = "worker"
	// runLabel ties pods to their Job. Its value is the Job's name.
	runLabel = "app.kubernetes.io/instance"
	// nonRootUser is the user of the released image.
	nonRootUser = 65532

	// keepFinished is how long a Job that nobody deleted outlasts its pods' end.
	keepFinished = time.Minute
	// abandonMargin lets our own timeout, which can say what is wrong, come before the Job's.
	abandonMargin = time.Minute
)

type object = map[string]any

// Manifests returns the objects that Start would create, as YAML, with the secrets masked.
func (s Spec) Manifests() ([]byte, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	s = s.withDefaults()
	masked := map[string]string{}
	for name := range s.Secrets {
		masked[name] = scrub.Mask
	}
	s.Secrets = masked

	const name = namePrefix + "xxxxxxxx"
	text := bytes.NewBufferString("# In a run the name is random, the Job owns the Secret, and activeDeadlineSeconds is lifted once all pods run.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	for _, manifest := range []object{s.job(name), s.secret(name, "")} {
		if err := encoder.Encode(manifest); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}

func labels(name string) object {
	return object{"app.kubernetes.io/name": "tokenmeter", runLabel: name}
}

func (s Spec) metadata(name string) object {
	metadata := object{"name": name, "labels": labels(name)}
	if s.Namespace != "" {
		metadata["namespace"] = s.Namespace
	}
	return metadata
}

// secret is owned by the Job with that uid, if any, so that it cannot outlast it.
func (s Spec) secret(name, jobUID string) object {
	metadata := s.metadata(name)
	if jobUID != "" {
		metadata["ownerReferences"] = []object{{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": jobUID}}
	}
	return object{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "stringData": s.Secrets}
}

func (s Spec) job(name string) object {
	return object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": s.metadata(name),
		"spec": object{
			"completionMode": "Indexed", "completions": s.Workers, "parallelism": s.Workers,
			// With backoffLimit, one lost pod would end the others too.
			"backoffLimitPerIndex": 0,
			"podReplacementPolicy": "Failed",
			// A pod that never starts never ends. Without a deadline, it would keep the Job and
			// the Secret for ever if this process were killed.
			"activeDeadlineSeconds":   int64((s.StartTimeout + abandonMargin).Seconds()),
			"ttlSecondsAfterFinished": int64(keepFinished.Seconds()),
			"template": object{
				"metadata": object{
					"labels": labels(name),
					// Autoscalers take a Job's pod to be replaceable.
					"annotations": object{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"},
				},
				"spec": s.pod(name),
			},
		},
	}
}

func (s Spec) pod(name string) object {
	pod := object{
		"restartPolicy":                 "Never",
		"terminationGracePeriodSeconds": 10,
		"automountServiceAccountToken":  false,
		"enableServiceLinks":            false,
		"securityContext": object{
			"runAsNonRoot": true, "runAsUser": nonRootUser, "runAsGroup": nonRootUser,
			"seccompProfile": object{"type": "RuntimeDefault"},
		},
		"topologySpreadConstraints": []object{{
			"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
			"labelSelector": object{"matchLabels": object{runLabel: name}},
		}},
		"volumes":    []object{{"name": "tmp", "emptyDir": object{}}},
		"containers": []object{s.container(name)},
	}
	if s.PullSecret != "" {
		pod["imagePullSecrets"] = []object{{"name": s.PullSecret}}
	}
	if len(s.NodeSelector) > 0 {
		pod["nodeSelector"] = s.NodeSelector
	}
	// Validate has reported any error.
	if tolerations, _ := parseTolerations(s.Tolerations); len(tolerations) > 0 {
		pod["tolerations"] = tolerations
	}
	return pod
}

func (s Spec) container(name string) object {
	return object{
		"name": containerName, "image": s.Image, "args": s.Args,
		"env":     []object{{"name": "HOME", "value": "/tmp"}},
		"envFrom": []object{{"secretRef": object{"name": name}}},
		// A CPU limit is enforced by pauses, which would spoil the timing.
		"resources": object{"requests": object{"cpu": s.CPU, "memory": s.Memory}, "limits": object{"memory": s.Memory}},
		"securityContext": object{
			"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
			"capabilities": object{"drop": []string{"ALL"}},
		},
		"volumeMounts":             []object{{"name": "tmp", "mountPath": "/tmp"}},
		"terminationMessagePolicy": "FallbackToLogsOnError",
	}
}
