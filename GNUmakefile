# Everything that these targets install or build for themselves goes into .tools.
TOOLS := $(CURDIR)/.tools
# Under its default shell, an older make looks for programs on the PATH that it was started with.
SHELL := /usr/bin/env bash

# One set of build settings, so that one build cache serves the tests, the linter, the docs and a release.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath
export PATH := $(TOOLS)/bin:$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

# The changelog's newest version, so that terraform init -upgrade prefers this build to an earlier one.
VERSION ?= $(shell awk '/^\#\# [0-9]/ { print $$2; exit }' CHANGELOG.md)
PLUGINS ?= $(HOME)/.terraform.d/plugins
PLATFORM = $(shell go env GOOS)_$(shell go env GOARCH)
LDFLAGS = -s -w -X $(shell go list -m)/internal/version.stamped=$(VERSION)
FUZZTIME ?= 30s

TEST_TOOLS := terraform tofu moto_server minio duckdb aws s5cmd rclone fake-gcs-server azurite-blob python-boto3 node-iamsim zstd unzip 7zz jq aws-provider google-provider azurerm-provider
LINT_TOOLS := terraform golangci-lint actionlint
TERRAFORM := TF_ACC=1 TF_ACC_TERRAFORM_PATH="$$(command -v terraform)"
OPENTOFU := TF_ACC=1 TF_ACC_TERRAFORM_PATH="$$(command -v tofu)" TF_ACC_PROVIDER_HOST=registry.opentofu.org TF_ACC_PROVIDER_NAMESPACE=hashicorp

.PHONY: help demo test lint docs check-docs soak bench install install-provider snapshot test-release test-aws tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' GNUmakefile

demo: ## Apply examples/quickstart to a local AWS, archive Go's source tree, restore from it and read through the gateway
	@scripts/tools moto_server aws $(if $(shell command -v terraform || command -v tofu),,terraform)
	@echo "Building the provider and the runner (minutes, the first time)"
	@rm -rf "$(TOOLS)/demo"
	@$(MAKE) --silent install-provider PLUGINS="$(TOOLS)/demo"
	@go run ./internal/sandbox/demo -plugins "$(TOOLS)/demo"

# -count=1, since go test cannot see a change in the programs that a test starts. -vet=off, since make lint runs vet.
test: ## Run the unit, command and acceptance tests, the last on Terraform and on OpenTofu
	@scripts/tools $(TEST_TOOLS)
	$(TERRAFORM) go test -count=1 -vet=off -timeout=20m ./...
	$(OPENTOFU) go test -count=1 -vet=off -timeout=20m -run '^TestAcc' ./provider/...

lint: ## Check the Go code, the workflows and the format of the examples
	@scripts/tools $(LINT_TOOLS)
	golangci-lint run --build-tags soak,aws ./...
	actionlint .github/workflows/*.yml
	terraform fmt -check -diff -recursive examples

docs: ## Generate docs/ from templates/, examples/ and the provider's schema
	@scripts/tools terraform
	go -C tools tool tfplugindocs generate --provider-dir .. --provider-name archiver --rendered-website-dir $(or $(RENDERED),docs)

check-docs: ## Fail if docs/ is stale
	@$(MAKE) --silent docs RENDERED=.tools/docs >/dev/null
	@diff -ru docs .tools/docs || { echo "docs/ is stale: run make docs"; exit 1; }

soak: ## Run the long tests, then each fuzz test for FUZZTIME
	@scripts/tools $(TEST_TOOLS)
	go test -count=1 -timeout=0 -tags soak -run Soak ./...
	scripts/fuzz $(FUZZTIME)

bench: ## Time the real runner against the local S3; ARGS=-help lists the options
	@scripts/tools terraform moto_server aws s5cmd rclone fake-gcs-server azurite-blob >&2
	@S5CMD=$${S5CMD:-$$(command -v s5cmd)} RCLONE=$${RCLONE:-$$(command -v rclone)} AWS_CLI=$${AWS_CLI:-$$(command -v aws)} go run ./internal/sandbox/bench $(ARGS)

install: install-provider ## Install the provider in PLUGINS, and the archiver command where go install puts it
	go install -ldflags '$(LDFLAGS)' ./runner/archiver

# Terraform and OpenTofu each look under their own host's name for a source that names none.
package = $(PLUGINS)/$(1)/terraformproviderarchiver/archiver/$(VERSION)/$(PLATFORM)
install-provider:
	go build -ldflags '$(LDFLAGS)' -o "$(call package,registry.terraform.io)/terraform-provider-archiver_v$(VERSION)" .
	GOOS=linux GOARCH=amd64 go build -ldflags '$(LDFLAGS)' -o "$(call package,registry.terraform.io)/archiver-linux-amd64" ./runner/archiver
	mkdir -p "$(call package,registry.opentofu.org)"
	ln -f "$(call package,registry.terraform.io)"/* "$(call package,registry.opentofu.org)"

snapshot: ## Build an unsigned release for this machine's platform into dist/
	@scripts/tools goreleaser
	sed 's/&platforms .*/\&platforms [$(PLATFORM)]/' .goreleaser.yml >"$(TOOLS)/goreleaser.yml"
	goreleaser release --config "$(TOOLS)/goreleaser.yml" --snapshot --clean --skip=sign

test-release: snapshot ## Run the demo from that release's zip, and from make install in a fresh clone
	@scripts/tools terraform moto_server aws
	scripts/test-release

test-aws: ## Try the assumptions about AWS and run the round trip in a real account, which costs money: see CONTRIBUTING.md
	@scripts/tools terraform aws-provider
	go test -count=1 -timeout=8h -p 1 -v -tags aws -run '^TestAWS' ./internal/sandbox/assumptions ./internal/sandbox/quickstart

tools: ## Install all that the tests and the linter need, without running them
	@scripts/tools $(TEST_TOOLS) $(LINT_TOOLS)
