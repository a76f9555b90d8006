import java.net.*;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.*;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.yarn.conf.HAUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.webapp.util.WebAppUtils;

/** For each input line of FOLDER AUTHORITY, prints what Hadoop makes of that folder's site files. */
public class Addresses {
  public static void main(String[] ignored) throws Exception {
    HdfsConfiguration.init();
    for (Scanner lines = new Scanner(System.in); lines.hasNext(); ) {
      Configuration conf = new YarnConfiguration();
      String folder = lines.next(), authority = lines.next();
      for (String name : new String[] {"core", "hdfs", "yarn"}) conf.addResource(new Path(folder, name + "-site.xml"));
      System.out.println(String.join("|",
          or(() -> nameNodes(conf, FileSystem.getDefaultUri(conf))),
          or(() -> nameNodes(conf, new URI("hdfs://" + authority))),
          or(() -> resourceManagers(conf, true)),
          or(() -> resourceManagers(conf, false)),
          WebAppUtils.getHttpSchemePrefix(conf) + WebAppUtils.getRouterWebAppURLWithoutScheme(conf),
          conf.get(YarnConfiguration.NM_REMOTE_APP_LOG_DIR)));
    }
  }

  static String or(Callable<List<String>> addresses) {
    try {
      return String.join(",", addresses.call());
    } catch (Exception refusal) {
      return "refused";
    }
  }

  static List<String> nameNodes(Configuration conf, URI uri) throws Exception {
    Map<String, Map<String, InetSocketAddress>> members = DFSUtilClient.getHaNnRpcAddresses(conf);
    Collection<InetSocketAddress> wanted = HAUtilClient.isLogicalUri(conf, uri)
        ? members.get(uri.getHost()).values() : List.of(DFSUtilClient.getNNAddress(uri));
    List<String> urls = new ArrayList<>();
    for (InetSocketAddress rpc : wanted) {
      // A NameNode first copies its own keys over the plain ones.
      Configuration its = new Configuration(conf);
      members.forEach((nameservice, nodes) -> nodes.forEach((id, address) -> {
        if (address.equals(rpc)) DFSUtil.setGenericConf(its, nameservice, id, NameNode.NAMENODE_SPECIFIC_KEYS);
      }));
      // By its number, so that Java looks up no name.
      InetAddress host = InetAddress.getByAddress(rpc.getAddress().getHostAddress(), rpc.getAddress().getAddress());
      urls.add(DFSUtil.getInfoServer(new InetSocketAddress(host, rpc.getPort()), its, DFSUtil.getHttpClientScheme(its)).toString());
    }
    return urls;
  }

  static List<String> resourceManagers(Configuration conf, boolean web) {
    boolean isPair = HAUtil.isHAEnabled(conf);
    List<String> ids = isPair ? new ArrayList<>(HAUtil.getRMHAIds(conf)) : List.of("");
    List<String> found = new ArrayList<>();
    for (int index = 0; index < ids.size(); index++) {
      YarnConfiguration its = new YarnConfiguration(conf);
      if (isPair) its.set(YarnConfiguration.RM_HA_ID, ids.get(index));
      if (web) {
        found.add(WebAppUtils.getHttpSchemePrefix(conf) + WebAppUtils.getRMWebAppURLWithoutScheme(conf, isPair, index));
      } else {
        InetSocketAddress rpc = its.getSocketAddr(YarnConfiguration.RM_ADDRESS, YarnConfiguration.DEFAULT_RM_ADDRESS, 8032);
        found.add(rpc.getAddress().getHostAddress() + ":" + rpc.getPort());
      }
    }
    return found;
  }
}
