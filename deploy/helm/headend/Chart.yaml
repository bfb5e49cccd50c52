apiVersion: v2
name: headend
description: One headend controller for each hub, on an existing MQTT broker
type: application
version: 0.1.0
appVersion: 0.1.0
