openapi: 3.0.3
info:
  title: Archiver
  version: "1"
  description: |
    Starts archive runs and restores, reads their status, and looks up, deletes and erases archived objects.
    Every request is confined to what the `archiver_api` resource declares. A field or query parameter that is not
    listed here is refused. Answers may gain fields.
security:
  - iam: []
  - token: []
paths:
  /v1/runs:
    post:
      operationId: startRun
      summary: Start a run of a declared policy, or of a part of it
      description: The body may be 32 KiB. Sending a request again under its id gives its present status.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RunRequest"}}}
      responses:
        "202":
          description: The run is stored and handed to Batch.
          headers: {Location: {$ref: "#/components/headers/Location"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/runs/{id}:
    get:
      operationId: readRun
      summary: Read a run's status and counts
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200":
          description: The run as it stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/restores:
    get:
      operationId: listRestores
      summary: List this API's restores, the open ones first and then the most recent
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 20}}
      responses:
        "200":
          description: The restores as they stand.
          content:
            application/json:
              schema:
                type: object
                required: [restores, more]
                properties:
                  restores: {type: array, items: {$ref: "#/components/schemas/Restore"}}
                  more: {type: boolean, description: Whether `limit` left any out.}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: startRestore
      summary: Start a restore, or price one
      description: The body may be 1 MiB. Sending a request again under its id gives its present status.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}
      responses:
        "200":
          description: With `dry_run`, what the restore would take. Nothing is stored or retrieved.
          content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}
        "202":
          description: The restore is stored, and finishes by itself.
          headers: {Location: {$ref: "#/components/headers/Location"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422":
          description: The price is above `max_cost`, a bundle's class lacks the tier, or the list cannot be used.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/restores/{id}:
    get:
      operationId: readRestore
      summary: Read a restore's status and counts
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200":
          description: The restore as it stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/restores/{id}/report:
    get:
      operationId: readReport
      summary: Read what became of each object, a page at a time
      description: The pages hold every object only if the restore had ended before the first was read.
      parameters:
        - $ref: "#/components/parameters/ID"
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
      responses:
        "200":
          description: A page. It may be short and still have a `next`.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Result"}}
                  next: {type: string}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/restores/{id}/cancel:
    post:
      operationId: cancelRestore
      summary: Cancel a restore, keeping what it has restored
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "200":
          description: The restore, which is cancelled unless it had already ended.
          content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/restores/{id}/resume:
    post:
      operationId: resumeRestore
      summary: Start a failed or cancelled restore again
      description: What it has restored counts as already there. A restore that is open or completed is left as it is.
      parameters: [$ref: "#/components/parameters/ID"]
      responses:
        "202":
          description: The restore, which finishes by itself.
          headers: {Location: {$ref: "#/components/headers/Location"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/downloads/{id}:
    get:
      operationId: readDownloadLink
      summary: Get a download link for one object of a completed restore
      description: Needs `allow_download`.
      parameters:
        - $ref: "#/components/parameters/ID"
        - {name: address, in: query, required: true, description: The object's original address., schema: {$ref: "#/components/schemas/Address"}}
      responses:
        "200":
          description: A presigned URL, with which anyone can read the restored object. In a versioned bucket it names that version.
          content:
            application/json:
              schema:
                type: object
                required: [address, url, expires_at]
                properties:
                  address: {$ref: "#/components/schemas/Address"}
                  version_id: {type: string, description: The version id that the object had in its source.}
                  url: {type: string}
                  expires_at: {$ref: "#/components/schemas/Time"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/objects:
    get:
      operationId: lookUp
      summary: Look up an object's versions, their state, and the price of getting each back
      parameters:
        - {name: address, in: query, required: true, schema: {$ref: "#/components/schemas/Address"}}
      responses:
        "200":
          description: The object is archived.
          content: {application/json: {schema: {$ref: "#/components/schemas/Object"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteObject
      summary: Record that an archived object's owner has deleted it
      description: |
        Needs `allow_delete`. A delete marker hides the key from listings, reads and restores, and destroys nothing: a
        restore by `version_id` or with an earlier `as_of` still returns it. A live object at the address is not deleted.
      parameters:
        - {name: address, in: query, required: true, schema: {$ref: "#/components/schemas/Address"}}
      responses:
        "200":
          description: Every archived version has a delete marker.
          content:
            application/json:
              schema:
                type: object
                required: [address, new_marker]
                properties:
                  address: {$ref: "#/components/schemas/Address"}
                  new_marker: {type: boolean, description: False if every version had one already.}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/erasures:
    post:
      operationId: startErasure
      summary: Erase every archived version of some objects, permanently
      description: |
        Needs `allow_erasure`. The objects are hidden before the response, and later prunes remove them from storage.
        Live objects are not deleted. The body may be 1 MiB. The same objects and prefixes again give the same erasure.
        A request with `select` takes two calls: a `dry_run`, which returns `matches`, and then one with `confirm`.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ErasureRequest"}}}
      responses:
        "200":
          description: With `dry_run`, what would be hidden. Nothing is changed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}
        "202":
          description: The objects are hidden. Check `unmatched` for addresses at which nothing was archived.
          headers: {Location: {$ref: "#/components/headers/Location"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/erasures/{id}:
    get:
      operationId: readErasure
      summary: Read an erasure's progress
      description: Needs `allow_erasure`. The response names no object.
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The erasure as it stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        5XX: {$ref: "#/components/responses/Unavailable"}
  /v1/openapi.yaml:
    get:
      operationId: readOpenAPI
      summary: Read this document
      responses:
        "200":
          description: This document.
          content: {application/yaml: {schema: {type: object}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/Throttled"}
components:
  securitySchemes:
    iam:
      type: apiKey
      in: header
      name: Authorization
      description: Behind API Gateway, AWS Signature Version 4 for the service `execute-api`.
      x-amazon-apigateway-authtype: awsSigv4
    token:
      type: http
      scheme: bearer
      description: With `archiver serve`, the server's token.
  parameters:
    ID:
      name: id
      in: path
      required: true
      description: The id as the caller chose it, or as the API answered it.
      schema: {$ref: "#/components/schemas/ID"}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Names the request in place of `id`. With neither, each call starts new work.
      schema: {type: string, minLength: 1, maxLength: 255}
  headers:
    Location:
      required: true
      description: The path at which to read the status.
      schema: {type: string}
  responses:
    Invalid:
      description: The request is malformed, or would loosen its policy.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NoToken:
      description: The token is missing or wrong.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Forbidden:
      description: IAM refuses the caller, or the request is outside what Terraform declares.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotFound:
      description: There is no such run, restore, erasure or archived object.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Conflict:
      description: A different request has the id, the policy is paused or has another archive, a legal hold forbids the erasure, or the object is not restored.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is over the limit.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Throttled:
      description: API Gateway's limit on requests is reached.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unavailable:
      description: A call to AWS failed or took too long. Send the same request again, under the same id.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    ID:
      type: string
      description: Up to 64 characters of the caller's. Answers, `archiver status` and SNS show it after `api-NAME--`.
      pattern: "^[A-Za-z0-9][A-Za-z0-9_-]*$"
    Address:
      type: string
      description: "`s3://bucket/key`. What follows the bucket is literal."
      pattern: "^[sS]3://"
    Addresses: {type: array, items: {$ref: "#/components/schemas/Address"}}
    Duration: {type: string, example: 30d}
    Size: {oneOf: [{type: string, example: 200MB}, {type: integer, minimum: 0}]}
    Time: {type: string, format: date-time}
    TypedTime: {type: string, description: A date or a time. Without a zone it is UTC., example: "2026-03-01"}
    Count: {type: integer, format: int64, minimum: 0}
    Texts: {type: array, items: {type: string}}
    StorageClass: {type: string, example: DEEP_ARCHIVE}
    Error:
      type: object
      required: [message]
      properties:
        message: {type: string}
        problems:
          type: array
          items:
            type: object
            required: [field, problem]
            properties:
              field: {type: string, example: "rules[1].select.min_age"}
              problem: {type: string}
    Select:
      type: object
      description: Conditions that must all hold. Globs see the key after the policy's source.
      additionalProperties: false
      properties:
        include: {$ref: "#/components/schemas/Texts"}
        exclude: {$ref: "#/components/schemas/Texts"}
        suffixes: {$ref: "#/components/schemas/Texts"}
        min_size: {$ref: "#/components/schemas/Size"}
        max_size: {$ref: "#/components/schemas/Size"}
        min_age: {$ref: "#/components/schemas/Duration"}
        modified_before: {$ref: "#/components/schemas/TypedTime"}
        tags: {type: object, additionalProperties: {type: string}}
        storage_classes: {type: array, items: {$ref: "#/components/schemas/StorageClass"}}
        not_accessed_for: {$ref: "#/components/schemas/Duration"}
        max_reads: {type: integer, minimum: 0}
    Rules:
      type: array
      description: The first rule that matches decides the class. An object that matches none is skipped.
      items:
        type: object
        additionalProperties: false
        properties:
          name: {type: string}
          select: {$ref: "#/components/schemas/Select"}
          storage_class: {$ref: "#/components/schemas/StorageClass"}
    Bundle:
      type: object
      description: Replaces the policy's settings, but `group_by` divides the policy's groups further.
      additionalProperties: false
      properties:
        storage_class: {$ref: "#/components/schemas/StorageClass"}
        format: {type: string, description: "`tar.zst`, `tar.gz`, `tar` or `zip`."}
        size: {$ref: "#/components/schemas/Size"}
        objects: {type: integer, minimum: 1}
        group_by: {type: string, description: "`day`, `month` or `prefix:N`."}
    RunRequest:
      type: object
      description: Names a policy, a source inside one, or both. An object is taken only if the policy selects it too.
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/ID"}
        policy: {type: string, description: The name of a declared policy.}
        source: {$ref: "#/components/schemas/Address"}
        select: {$ref: "#/components/schemas/Select"}
        rules: {$ref: "#/components/schemas/Rules"}
        bundle: {$ref: "#/components/schemas/Bundle"}
        delete_source: {type: boolean, description: Defaults to the policy's. It can only be turned off.}
        delete_after: {type: string, description: No shorter than the policy's., example: 7d}
        max_objects_per_run: {type: integer, format: int64, minimum: 1, description: No more than the policy's.}
        priority: {type: string, description: Which objects come first under the cap.}
    Reasons: {type: object, description: Objects by reason., additionalProperties: {$ref: "#/components/schemas/Count"}}
    Volumes:
      type: object
      description: By storage class.
      additionalProperties: {$ref: "#/components/schemas/ObjectStats"}
    Run:
      type: object
      required: [id, policy, source, status, started_at, listed, archived, deleted, bundles]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        policy: {type: string}
        source: {$ref: "#/components/schemas/Address"}
        archive: {type: string, description: The archive's address. Absent until the run has begun.}
        status:
          type: string
          description: All but `queued`, `running` and `interrupted` are final.
          enum: [queued, running, interrupted, succeeded, partial, failed, skipped]
        reason: {type: string, description: Why the run failed or was skipped.}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        narrowing: {$ref: "#/components/schemas/RunRequest"}
        resumes: {type: string, description: The unfinished run whose finished ranges this one passed over.}
        workers: {type: integer}
        listed: {$ref: "#/components/schemas/Count"}
        archived: {$ref: "#/components/schemas/Count"}
        archived_bytes: {$ref: "#/components/schemas/Count"}
        skipped: {$ref: "#/components/schemas/Reasons"}
        failed: {$ref: "#/components/schemas/Reasons"}
        deleted: {$ref: "#/components/schemas/Count"}
        superseded_count: {$ref: "#/components/schemas/Count"}
        kept: {$ref: "#/components/schemas/Reasons"}
        freed: {$ref: "#/components/schemas/Volumes"}
        read_from: {$ref: "#/components/schemas/Volumes"}
        bundles: {$ref: "#/components/schemas/Count"}
        stored_bytes: {$ref: "#/components/schemas/Count"}
        stored: {$ref: "#/components/schemas/Volumes"}
        manifest_bytes: {$ref: "#/components/schemas/Count"}
        requests: {type: object, description: S3 requests by kind., additionalProperties: {$ref: "#/components/schemas/Count"}}
        capped: {type: boolean, description: Whether `max_objects_per_run` left objects for a later run.}
        deletion_refused: {type: string}
        first_failure: {type: string}
        delete_markers: {$ref: "#/components/schemas/Count"}
        unparsed_log_lines: {$ref: "#/components/schemas/Count"}
        unreadable_logs: {$ref: "#/components/schemas/Count"}
        request_dollars: {type: number}
        transfer_dollars: {type: number}
        monthly_saving_dollars: {type: number}
    RestoreRequest:
      type: object
      description: Names objects, prefixes, a list, or several of them.
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/ID"}
        dry_run: {type: boolean, description: Only give the price.}
        objects: {$ref: "#/components/schemas/Addresses"}
        prefixes: {$ref: "#/components/schemas/Addresses"}
        objects_from: {$ref: "#/components/schemas/Address"}
        within: {$ref: "#/components/schemas/Addresses"}
        all: {type: boolean, description: "Everything in this API's sources, in place of objects, prefixes and a list."}
        select: {$ref: "#/components/schemas/Selection"}
        all_versions: {type: boolean, description: "Refused: only the command line restores every version."}
        as_of: {$ref: "#/components/schemas/TypedTime"}
        version_id: {type: string, description: "A version of the one object, or the start of its SHA-256."}
        tier: {type: string, description: "`Expedited`, `Standard` or `Bulk`.", default: Standard}
        days: {type: integer, minimum: 1, maximum: 365, description: How long S3 keeps a retrieved bundle., default: 3}
        max_cost: {type: number, minimum: 0, description: Dollars. It defaults to the API's and cannot be more.}
        prices: {type: object, description: Prices that replace built-in ones., additionalProperties: {type: number}}
        to: {$ref: "#/components/schemas/Address"}
        overwrite: {type: boolean}
        storage_class: {$ref: "#/components/schemas/StorageClass"}
        kms_key: {type: string, description: Replaces the key that each object had.}
        requester_pays: {type: boolean}
        expected_bucket_owner: {type: string}
        keep_for: {$ref: "#/components/schemas/Duration"}
        workers: {type: integer, minimum: 1, maximum: 1000}
    Selection:
      type: object
      description: Conditions that narrow the objects of a restore, or the prefixes of an erasure. All must hold.
      additionalProperties: false
      properties:
        include: {$ref: "#/components/schemas/Texts"}
        exclude: {$ref: "#/components/schemas/Texts"}
        suffixes: {$ref: "#/components/schemas/Texts"}
        min_size: {$ref: "#/components/schemas/Size"}
        max_size: {$ref: "#/components/schemas/Size"}
        min_age: {$ref: "#/components/schemas/Duration"}
        modified_before: {$ref: "#/components/schemas/TypedTime"}
        tags: {type: object, additionalProperties: {type: string}}
        storage_classes: {type: array, items: {$ref: "#/components/schemas/StorageClass"}}
        modified_after: {$ref: "#/components/schemas/TypedTime"}
        metadata: {type: object, description: User metadata., additionalProperties: {type: string}}
    Quote:
      type: object
      required: [objects, bytes, bundles, bundles_to_thaw, thaw_bytes, tier, dollars, wait_seconds]
      properties:
        objects: {$ref: "#/components/schemas/Count"}
        bytes: {$ref: "#/components/schemas/Count"}
        bundles: {$ref: "#/components/schemas/Count"}
        bundles_to_thaw: {$ref: "#/components/schemas/Count"}
        thaw_bytes: {$ref: "#/components/schemas/Count"}
        tier: {type: string, enum: [Expedited, Standard, Bulk]}
        dollars: {type: number}
        wait_seconds: {$ref: "#/components/schemas/Count"}
    Counts:
      type: object
      description: "`requested` is the sum of the other counts of objects."
      required: [requested, restored, already_there, missing, failed, remaining, restored_bytes]
      properties:
        requested: {$ref: "#/components/schemas/Count"}
        restored: {$ref: "#/components/schemas/Count"}
        already_there: {$ref: "#/components/schemas/Count"}
        missing: {$ref: "#/components/schemas/Count"}
        failed: {$ref: "#/components/schemas/Count"}
        remaining: {$ref: "#/components/schemas/Count"}
        restored_bytes: {$ref: "#/components/schemas/Count"}
    Result:
      type: object
      required: [address, outcome, size]
      properties:
        address: {type: string}
        outcome: {type: string, enum: [restored, already_there, missing, failed]}
        reason: {type: string}
        destination: {$ref: "#/components/schemas/Address"}
        version_id: {type: string}
        size: {$ref: "#/components/schemas/Count"}
        bundle: {type: string}
        destination_version_id: {type: string, description: The version that a versioned destination gave the object.}
        destination_etag: {type: string}
        not_set: {type: string, description: The attributes that the restored object did not get.}
    Problems:
      type: array
      description: The first few objects that are missing or failed.
      items: {$ref: "#/components/schemas/Result"}
    Preview:
      type: object
      required: [quote, objects]
      properties:
        quote: {$ref: "#/components/schemas/Quote"}
        kms_keys: {$ref: "#/components/schemas/Texts"}
        not_set_count: {$ref: "#/components/schemas/Count"}
        not_set_examples: {type: array, items: {$ref: "#/components/schemas/Result"}}
        objects: {$ref: "#/components/schemas/Counts"}
        problems: {$ref: "#/components/schemas/Problems"}
        superseded_count: {$ref: "#/components/schemas/Count"}
    Restore:
      type: object
      required: [id, archive, status, submitted_at, objects, bundles_thawing]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        archive: {$ref: "#/components/schemas/Address"}
        status:
          type: string
          description: A restore that completed may still have objects that are missing or failed.
          enum: [pending, thawing, restoring, completed, failed, cancelled]
        error: {type: string, description: "Why the restore failed, or why the last attempt to advance it did."}
        submitted_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        objects: {$ref: "#/components/schemas/Counts"}
        problems: {$ref: "#/components/schemas/Problems"}
        superseded_count: {$ref: "#/components/schemas/Count"}
        quote: {$ref: "#/components/schemas/Quote"}
        report: {$ref: "#/components/schemas/Address"}
        bundles_thawing: {$ref: "#/components/schemas/Count"}
        not_set_count: {$ref: "#/components/schemas/Count"}
        not_set_examples: {type: array, items: {$ref: "#/components/schemas/Result"}}
    ErasureRequest:
      type: object
      description: Names objects, prefixes or both, inside the API's `sources`.
      additionalProperties: false
      properties:
        objects: {$ref: "#/components/schemas/Addresses"}
        prefixes: {$ref: "#/components/schemas/Addresses"}
        dry_run: {type: boolean, description: Only count what would be hidden.}
        select: {$ref: "#/components/schemas/Selection"}
        confirm: {type: string, description: "With `select`, the `matches.confirmation` of a dry run. The answer is 409 if the matches have changed."}
        all_versions: {type: boolean, description: "With `select`, erase a matching key even if some of its versions do not match."}
    ObjectStats:
      type: object
      required: [objects, bytes]
      properties:
        objects: {$ref: "#/components/schemas/Count"}
        bytes: {$ref: "#/components/schemas/Count"}
    Matches:
      type: object
      description: What `select` matches under `prefixes`.
      required: [addresses, key_count, selected, unselected, confirmation]
      properties:
        addresses: {type: array, items: {type: string}, description: The first 500 matching keys.}
        key_count: {$ref: "#/components/schemas/Count"}
        selected: {$ref: "#/components/schemas/ObjectStats"}
        unselected: {$ref: "#/components/schemas/ObjectStats"}
        first_unselected: {type: string, description: The first key with a version that does not match. Erasing it needs `all_versions`.}
        confirmation: {type: string, description: The value for `confirm`.}
    Erasure:
      type: object
      required: [up_to, hidden]
      properties:
        id: {type: string, description: Absent in a dry run.}
        phase: {type: string, enum: [repacking, waiting, blocked, complete], description: "At `complete`, no copy is stored."}
        dry_run: {type: boolean}
        up_to: {type: string, format: date-time, description: An object that was modified later is not erased.}
        hidden: {$ref: "#/components/schemas/ObjectStats"}
        matches: {$ref: "#/components/schemas/Matches"}
        complete_at: {type: string, format: date-time, description: "The time of completion, or the earliest possible one."}
        problems: {$ref: "#/components/schemas/Texts"}
        repeated: {type: boolean, description: An earlier erasure had the same request.}
        unmatched: {type: array, items: {type: string}, description: The addresses at which nothing is archived.}
        decoded_matches: {type: array, items: {type: string}, description: URL-decoded forms of `unmatched` that stay archived.}
        restored: {type: array, items: {type: string}, description: The first erased addresses at which a restore has left a live object.}
        restored_count: {$ref: "#/components/schemas/Count"}
    Object:
      type: object
      required: [address, deleted, version_count, versions]
      properties:
        address: {$ref: "#/components/schemas/Address"}
        version_count: {$ref: "#/components/schemas/Count"}
        deleted: {type: boolean, description: "The key is deleted, or its newest version expired. Only a restore with `version_id` or `as_of` returns these versions."}
        versions:
          type: array
          description: The newest first, 100 at most.
          items:
            type: object
            required: [size, sha256, etag, last_modified, archived_at, bundle, availability, quotes]
            properties:
              size: {$ref: "#/components/schemas/Count"}
              sha256: {type: string}
              etag: {type: string}
              version_id: {type: string}
              last_modified: {$ref: "#/components/schemas/Time"}
              archived_at: {$ref: "#/components/schemas/Time"}
              bundle: {type: string}
              bundle_class: {$ref: "#/components/schemas/StorageClass"}
              availability: {type: string, enum: [readable, frozen, thawing, missing]}
              quotes: {type: array, description: One for each tier that the bundle's class offers., items: {$ref: "#/components/schemas/Quote"}}
