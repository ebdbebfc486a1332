resource "kubernetes_config_map_v1" "outputs" {
  metadata {
    name      = "terraform-outputs"
    namespace = "autoscaler"
  }

  data = {
    "values.yaml" = yamlencode({
      clusterName = aws_eks_cluster.this.name
      region      = var.region
    })
    roleArn = aws_iam_role.autoscaler.arn
  }
}
