// Package cloudtest has the tests that run the real runner on Cloud Storage and on Azure Blob Storage: every command,
// archives across clouds, and a simulation with kills and racing writers. Each is written once, over cloud.Server.
package cloudtest
