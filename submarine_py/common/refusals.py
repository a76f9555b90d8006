"""Our refusal of a user's input, and the site's setting behind each of Hadoop's, whose text does not name it."""

import re

_CAPACITY = "yarn.scheduler.capacity"
_LIMITS = "dfs.namenode.fs-limits"
# The first that matches is used.
_SETTINGS = {
    # WebHDFS, HttpFS and the KMS.
    r"does not belong to the domain \^?\[": "dfs.webhdfs.user.provider.user.pattern, or HttpFS's own",
    r"maximum path component name limit": f"{_LIMITS}.max-component-length",
    r"directory item limit": f"{_LIMITS}.max-directory-items",
    r"limit on maximum number of blocks": f"{_LIMITS}.max-blocks-per-file",
    r"Specified block size .*minimum": f"{_LIMITS}.min-block-size",
    r"Exceeded the configured number of objects": "dfs.namenode.max.objects",
    r"Requested replication factor of": "dfs.replication, between dfs.namenode.replication.min and dfs.replication.max",
    r"protected directory": "fs.protected.directories",
    r"WebHDFS is configured write-only": "dfs.web.authentication.host.allow.rules",
    r"not allowed to do '\w+_EEK'": "hadoop.kms.acl.* and hadoop.kms.blacklist.DECRYPT_EEK. Over WebHDFS, it is the "
    "DataNodes' user that decrypts an encrypted folder's files",
    r"not authorized to perform \[\w+\] on key": "key.acl.KEY.DECRYPT_EEK. Over WebHDFS, it is the DataNodes' user "
    "that decrypts an encrypted folder's files",
    # Any daemon.
    r"Missing Required Header for CSRF": "rest-csrf.custom-header, of dfs.webhdfs or yarn.resourcemanager.webapp",
    r"not allowed to impersonate|Unauthorized connection for super-user": "hadoop.proxyuser.USER.hosts and .groups, "
    "or for an encrypted folder in hadoop.kms.proxyuser",
    r"not authorized for protocol \S* ?\S*hdfs": "security.client.protocol.acl",
    r"default static user cannot": "hadoop.http.filter.initializers and hadoop.http.authentication.type",
    # The ResourceManager.
    r"already has \d+ applications from user": f"{_CAPACITY}.QUEUE.maximum-applications and .user-limit-factor",
    r"already has \d+ applications": f"{_CAPACITY}.QUEUE.maximum-applications",
    r"Maximum system application limit": f"{_CAPACITY}.maximum-applications",
    r"is STOPPED\. Cannot accept": f"{_CAPACITY}.QUEUE.state",
    r"permission to submit/update .* for \d": f"{_CAPACITY}.QUEUE.acl_application_max_priority",
    r"permission to submit|cannot submit applications to": f"{_CAPACITY}.QUEUE.acl_submit_applications, or the "
    "Fair Scheduler's aclSubmitApps",
    r"permission to access all labels": f"{_CAPACITY}.QUEUE.accessible-node-labels",
    r"Failed to place application|rejected by placement rules": f"{_CAPACITY}.queue-mappings, or the Fair Scheduler's "
    "queuePlacementPolicy",
    r"zero amount of resource for a requested": "the Fair Scheduler's maxResources",
    r"Invalid resource request": "yarn.scheduler.maximum-allocation-mb and -vcores, or the queue's own",
    r"maximum allowed length of a tag": "yarn.resourcemanager.application.max-tag.length",
    r"Too many applicationTags": "yarn.resourcemanager.application.max-tags",
    r"Unauthorized attempt to kill|cannot perform operation MODIFY_APP": "yarn.admin.acl and the queue's ACLs",
    r"exceeded the lifetime period": f"{_CAPACITY}.QUEUE.default-application-lifetime",
    r"Failed to renew token": "the ResourceManager's site files. To do without renewal, put that host in "
    "mapreduce.job.hdfs-servers.token-renewal.exclude",
}


def advice_on(refusal: str) -> str:
    """Returns a sentence that names the setting, or "" if the refusal is not known."""
    setting = next((setting for pattern, setting in _SETTINGS.items() if re.search(pattern, refusal)), None)
    return f"The admin decides this in {setting}." if setting else ""


def with_advice(refusal: str) -> str:
    """Adds the advice to the refusal's first line, since many messages quote no more than that."""
    advice, (first, line_end, rest) = advice_on(refusal), refusal.partition("\n")
    return f"{first.rstrip('. ')}. {advice}{line_end}{rest}" if advice else refusal


class Refusal(ValueError):
    """Input that cannot be used. The client raises it as `InvalidInput`, and a master fails the job with it."""
