import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's own metastore, on loopback: its stock launcher listens on every interface. */
public class Metastore {
    public static void main(String[] arguments) throws Exception {
        var settings = new HiveConf();
        // The tables that hold locks.
        TxnDbUtil.prepDb(settings);
        var store = new HiveMetaStore.HMSHandler("test", settings, false);
        var handler = RetryingHMSHandler.getProxy(settings, store, false);
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        var options = new TThreadPoolServer.Args(new TServerSocket(address));
        new TThreadPoolServer(options.processor(new TSetIpAddressProcessor<>(handler))).serve();
    }
}
