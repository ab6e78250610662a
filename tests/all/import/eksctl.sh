#!/usr/bin/env bash
# Usage: eksctl.sh AUTH_MODE
# Makes the cluster `shop` with the names, tags and labels that eksctl gives. With access entries it has one of everything.
set -euo pipefail
mode=$1
iam=arn:aws:iam::123456789012
marks=alpha.eksctl.io/cluster-name=shop,eksctl.cluster.k8s.io/v1alpha1/cluster-name=shop,team=retail

get() { aws "${@:2}" --query "$1" --output text; }

subnets() { get 'Subnets[].SubnetId' ec2 describe-subnets --filters "Name=tag:Name,Values=$1" | tr '\t' ,; }

# role NAME SERVICE POLICY…
role() {
  local trust='{"Effect": "Allow", "Principal": {"Service": "'$2'.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"]}'
  aws iam create-role --role-name "$1" --assume-role-policy-document '{"Version": "2012-10-17", "Statement": ['"$trust"']}'
  for policy in "${@:3}"; do
    aws iam attach-role-policy --role-name "$1" --policy-arn "arn:aws:iam::aws:policy/$policy"
  done
}

# active QUERY COMMAND…
active() {
  for _ in $(seq 600); do
    [ "$(get "$@")" != ACTIVE ] || return 0
    sleep 0.3
  done
  echo "never ACTIVE: $*" >&2
  return 1
}

addon() {
  aws eks create-addon --cluster-name shop --resolve-conflicts OVERWRITE --addon-name "$@"
  active addon.status eks describe-addon --cluster-name shop --addon-name "$1"
}

node_group() {
  aws eks create-nodegroup --cluster-name shop --node-role "$iam:role/eksctl-shop-NodeInstanceRole" --nodegroup-name "$@"
  active nodegroup.status eks describe-nodegroup --cluster-name shop --nodegroup-name "$1"
}

all=$(subnets 'main-*')
private=$(subnets 'main-private-*')
IFS=, read -ra private_list <<< "$private"
vpc=$(get 'Vpcs[0].VpcId' ec2 describe-vpcs --filters Name=tag:Name,Values=main)
node_policies=(AmazonEKSWorkerNodePolicy AmazonEKS_CNI_Policy AmazonEC2ContainerRegistryReadOnly)

role eksctl-shop-cluster-ServiceRole eks AmazonEKSClusterPolicy
group=$(get GroupId ec2 create-security-group --vpc-id "$vpc" --description 'Control plane' \
  --group-name eksctl-shop-cluster-ControlPlaneSecurityGroup)
# Neither of the two `bootstrap` flags can be read back.
aws eks create-cluster --name shop --kubernetes-version 1.33 --role-arn "$iam:role/eksctl-shop-cluster-ServiceRole" \
  --resources-vpc-config "subnetIds=$all,securityGroupIds=$group" --no-bootstrap-self-managed-addons \
  --access-config "authenticationMode=$mode,bootstrapClusterCreatorAdminPermissions=true" \
  --tags "$marks,Name=eksctl-shop-cluster/ControlPlane"
role eksctl-shop-NodeInstanceRole ec2 "${node_policies[@]}"
role eksctl-shop-batch-NodeInstanceRole ec2 "${node_policies[@]}"
role operators ec2
active cluster.status eks describe-cluster --name shop
aws eks update-kubeconfig --name shop
cluster() { get "cluster.$1" eks describe-cluster --name shop; }

kubectl create configmap aws-auth --namespace kube-system --from-literal mapRoles="
- rolearn: $iam:role/eksctl-shop-batch-NodeInstanceRole
  username: system:node:{{EC2PrivateDNSName}}
  groups: [system:bootstrappers, system:nodes]
- {rolearn: '$iam:role/operators', username: 'ops:{{SessionName}}', groups: [system:masters, on-call]}
- {rolearn: '$iam:role/long-gone', username: gone, groups: [viewers]}
"
addon vpc-cni --configuration-values '{"env": {"ENABLE_PREFIX_DELEGATION": "true"}}'

if [ "$mode" != CONFIG_MAP ]; then
  aws eks create-access-entry --cluster-name shop --type EC2_LINUX \
    --principal-arn "$iam:role/eksctl-shop-batch-NodeInstanceRole"
  node_group behind --subnets "${private_list[@]}" --scaling-config minSize=0,maxSize=1,desiredSize=0 --tags "$marks"
  update=$(get update.id eks update-cluster-version --name shop --kubernetes-version 1.34)
  until [ "$(get update.status eks describe-update --name shop --update-id "$update")" != InProgress ]; do sleep 0.3; done
fi

template=$(get LaunchTemplate.LaunchTemplateId ec2 create-launch-template --launch-template-name eksctl-shop-nodegroup-general \
  --launch-template-data '{"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80, "VolumeType": "gp3"}}],
    "MetadataOptions": {"HttpPutResponseHopLimit": 2, "HttpTokens": "required"}}')
node_group general --launch-template "id=$template" --instance-types m5.large --ami-type AL2023_x86_64_STANDARD \
  --subnets "${private_list[@]}" --scaling-config minSize=1,maxSize=4,desiredSize=2 \
  --labels alpha.eksctl.io/cluster-name=shop,alpha.eksctl.io/nodegroup-name=general \
  --tags "$marks,alpha.eksctl.io/nodegroup-name=general,alpha.eksctl.io/nodegroup-type=managed,tier=web"

aws iam create-instance-profile --instance-profile-name eksctl-shop-batch
aws iam add-role-to-instance-profile --instance-profile-name eksctl-shop-batch --role-name eksctl-shop-batch-NodeInstanceRole
image=$(get Parameter.Value ssm get-parameter --name "/aws/service/bottlerocket/aws-k8s-$(cluster version)/x86_64/latest/image_id")
user_data=$(base64 --wrap 0 << TOML
[settings.kubernetes]
cluster-name = "shop"
api-server = "$(cluster endpoint)"
cluster-certificate = "$(cluster certificateAuthority.data)"
cluster-dns-ip = "10.100.0.10"
TOML
)
template=$(get LaunchTemplate.LaunchTemplateId ec2 create-launch-template --launch-template-name eksctl-shop-nodegroup-batch \
  --launch-template-data '{"ImageId": "'"$image"'", "InstanceType": "m5.large", "UserData": "'"$user_data"'",
    "IamInstanceProfile": {"Arn": "'"$iam"':instance-profile/eksctl-shop-batch"},
    "SecurityGroupIds": ["'"$(cluster resourcesVpcConfig.clusterSecurityGroupId)"'"]}')
aws autoscaling create-auto-scaling-group --min-size 1 --max-size 3 --vpc-zone-identifier "$private" \
  --auto-scaling-group-name eksctl-shop-nodegroup-batch-with-a-long-name-NodeGroup-1H2J3K4L5M6N \
  --mixed-instances-policy '{"InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 50}, "LaunchTemplate": {
    "LaunchTemplateSpecification": {"LaunchTemplateId": "'"$template"'", "Version": "1"},
    "Overrides": [{"InstanceType": "m5.large"}, {"InstanceType": "c5.large"}]}}' \
  --tags Key=kubernetes.io/cluster/shop,Value=owned Key=alpha.eksctl.io/nodegroup-name,Value=batch \
  Key=Name,Value=shop-batch-Node Key=team,Value=retail
[ "$mode" != CONFIG_MAP ] || exit 0

role eksctl-shop-FargatePodExecutionRole eks-fargate-pods AmazonEKSFargatePodExecutionRolePolicy
aws eks create-fargate-profile --cluster-name shop --fargate-profile-name fp-jobs --subnets "${private_list[@]}" \
  --pod-execution-role-arn "$iam:role/eksctl-shop-FargatePodExecutionRole" --tags team=retail \
  --selectors 'namespace=jobs,labels={size=small}' 'namespace=ci-*'
active fargateProfile.status eks describe-fargate-profile --cluster-name shop --fargate-profile-name fp-jobs

aws iam create-open-id-connect-provider --url "$(cluster identity.oidc.issuer)" --client-id-list sts.amazonaws.com
role eksctl-shop-addon-ebs ec2
addon eks-pod-identity-agent
addon coredns --configuration-values $'replicaCount: 1\npodAnnotations: {example.com/token: hunter2}'
addon aws-ebs-csi-driver --service-account-role-arn "$iam:role/eksctl-shop-addon-ebs"

role uploader pods.eks
aws eks create-pod-identity-association --cluster-name shop --namespace web --service-account uploader \
  --role-arn "$iam:role/uploader"
kubectl create serviceaccount mailer
kubectl annotate serviceaccount mailer "eks.amazonaws.com/role-arn=$iam:role/mailer"

role developers ec2
aws eks create-access-entry --cluster-name shop --principal-arn "$iam:role/developers" --kubernetes-groups developers \
  --username 'dev:{{SessionName}}'
allow() {
  aws eks associate-access-policy --cluster-name shop --principal-arn "$iam:role/developers" \
    --policy-arn "arn:aws:eks::aws:cluster-access-policy/$1" --access-scope "$2"
}
allow AmazonEKSViewPolicy type=cluster
allow AmazonEKSEditPolicy 'type=namespace,namespaces=web,team-*'
