# Gives each controller a lasting name, for its status page and metrics, even while it is not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-headend
  labels: {{- include "headend.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "headend.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
