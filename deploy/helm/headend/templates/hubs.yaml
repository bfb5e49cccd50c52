{{- $_ := required "add at least one entry under hubs" (keys .Values.hubs | first) }}
{{- $image := required "set image.repository to where you pushed the image" .Values.image.repository }}
{{- $owners := dict }}
{{- range $hubName, $hub := .Values.hubs }}
{{- $name := printf "%s-%s" $.Release.Name $hubName }}
{{- if gt (len $name) 52 }}
{{- fail (printf "%s is longer than a StatefulSet's name can be; shorten it to 52 characters" $name) }}
{{- end }}
{{- $prefix := $hub.prefix | default $hubName | trimSuffix "/" }}
{{- with get $owners $prefix }}
{{- fail (printf "hubs %s and %s share the prefix %s; give each its own" . $hubName $prefix) }}
{{- end }}
{{- $_ := set $owners $prefix $hubName }}
{{- $config := include "headend.config" (dict "broker" $.Values.broker "hub" $hub "prefix" $prefix) }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %q" (include "headend.labels" $) $hubName }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  headend.yaml: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # One controller owns one prefix. A second would find the first and leave.
  replicas: 1
  serviceName: {{ $.Release.Name }}-headend
  # So that an upgrade can replace a pod that a bad configuration keeps from being ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: headend
          image: "{{ $image }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          args: [run, /etc/headend/headend.yaml]
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # A restart can't cure a lost broker, so only readiness depends on it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $.Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/headend, readOnly: true}
            - {name: state, mountPath: /var/lib/headend}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          projected:
            defaultMode: 288  # 0440
            sources:
              - configMap: {name: {{ $name }}}
              - configMap: {name: {{ $hub.policies | default $.Values.policies | quote }}}
              {{- with $hub.passwordSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: password, path: secrets/password}]
              {{- end }}
              {{- with $.Values.broker.caSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: secrets/ca.crt}]
              {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $.Values.storage.size | quote }}}
{{- end }}
