{{- define "headend.labels" -}}
app.kubernetes.io/name: headend
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* One hub's configuration. The links are a list in the values, since Helm sorts a map's keys
and the first match wins. */}}
{{- define "headend.config" -}}
broker:
  url: {{ required "set broker.url to your MQTT broker" .broker.url | quote }}
  {{- with .hub.username }}
  username: {{ quote . }}
  {{- end }}
  {{- if .hub.passwordSecret }}
  password_file: secrets/password
  {{- end }}
  {{- if .broker.caSecret }}
  ca_file: secrets/ca.crt
  {{- end }}
prefix: {{ quote .prefix }}
http: 0.0.0.0:9464
state_dir: /var/lib/headend
{{- with .hub.settings }}
{{ toYaml . }}
{{- end }}
links:
  {{- range .hub.links }}
  {{ quote .match }}:
    {{- omit . "match" | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
