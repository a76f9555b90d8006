<?xml version="1.0"?>
<allocations>
  <queue name="default"/>
  <queue name="research"/>
  <queue name="tiny">
    <maxResources>2048 mb, 5 vcores</maxResources>
  </queue>
</allocations>
