# The runner has this file built in, and a stock argocd-cmp-server can read it.
# An Application names this plugin as argocd-templating-v1.0.
# There is no discover rule, so no Application uses it unasked.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: argocd-templating
spec:
  version: v1.0
  generate:
    command: [argocd-templating, generate]
  parameters:
    static:
      - name: chart
        title: Chart
        tooltip: >-
          repoURL, name and version of a chart to render. The source's own repository then gives only the value files.
        collectionType: map
      - name: kustomize
        title: Kustomize
        tooltip: YAML with the fields of source.kustomize, such as images and patches.
      - name: directory
        title: Directory
        tooltip: >-
          YAML with the fields of source.directory, or {}. The folder is read as Argo CD reads it, and only *.gotmpl
          and *.hbs files are templates.
      - name: valueFiles
        title: Value files
        tooltip: Paths from the source's folder. Later files win. A *.gotmpl file is rendered first.
        collectionType: array
      - name: ignoreMissingValueFiles
        title: Ignore missing value files
        tooltip: If true, a value file that does not exist is skipped.
        itemType: boolean
      - name: valuesFrom
        title: Values from the cluster
        tooltip: >-
          A YAML list of ConfigMaps and Secrets, each as {kind, name, namespace, valuesKey, targetPath, optional}.
          Wins over the value files.
      - name: values
        title: Values
        tooltip: Inline YAML. Wins over valuesFrom.
      - name: valuesTemplate
        title: Values template
        tooltip: Inline YAML that is rendered first, so it can use lookup. Wins over values.
      - name: set
        title: Set values
        tooltip: Paths and values, as with Helm's --set. Wins over valuesTemplate.
        collectionType: map
      - name: setString
        title: Set strings
        tooltip: Paths and values that stay strings, as with Helm's --set-string. Wins over set.
        collectionType: map
      - name: setFile
        title: Set values from files
        tooltip: Paths of values, each with the file that holds it, as with Helm's --set-file. Wins over setString.
        collectionType: map
      - name: expandVariables
        title: Expand variables
        tooltip: If true, $ARGOCD_APP_NAME and the like are filled in in set and setString, and $$ is a dollar sign.
        itemType: boolean
      - name: releaseName
        title: Release name
        tooltip: The value of .Release.Name. By default the Application's name.
      - name: releaseNamespace
        title: Release namespace
        tooltip: The value of .Release.Namespace. By default the destination namespace, whose account lookups always use.
      - name: kubeVersion
        title: Kubernetes version
        tooltip: The version in .Capabilities. By default the destination's.
      - name: apiVersions
        title: API versions
        tooltip: The APIs in .Capabilities, as group/version or group/version/Kind. By default the destination's.
        collectionType: array
      - name: remember
        title: Remember generated values
        tooltip: If true, generated passwords, keys and certificates are kept in a Secret, and the source is an install first and then an upgrade.
        itemType: boolean
      - name: skipCrds
        title: Skip CRDs
        tooltip: If true, the crds folder of a chart is left out.
        itemType: boolean
      - name: skipSchemaValidation
        title: Skip schema validation
        tooltip: If true, values are not checked against values.schema.json.
        itemType: boolean
      - name: include
        title: Include
        tooltip: Globs. A plain folder renders only the files that match one.
        collectionType: array
      - name: exclude
        title: Exclude
        tooltip: Globs. A plain folder skips the files that match one.
        collectionType: array
      - name: verbatim
        title: Verbatim
        tooltip: Globs. Files that match one are not templates, so their {{ }} stay untouched.
        collectionType: array
      - name: cluster
        title: Cluster
        tooltip: The name or server of the destination. Lookups need it when that is not the local cluster.
